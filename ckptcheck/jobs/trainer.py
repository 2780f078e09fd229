"""What is known of a training program."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, NamedTuple, Protocol

from ckptcheck.conventions.general import Conventions
from ckptcheck.files.suffixes import WEIGHT_SUFFIXES

if TYPE_CHECKING:
    from ckptcheck.config.options import Option
    from ckptcheck.jobs.job import Job, RequiredPath
    from ckptcheck.records.checkpoint import Checkpoint
    from ckptcheck.records.facts import Fact
    from ckptcheck.records.log import Log

# weights: the model starts from them. resume: optimizer state comes too. part: a model inside the model.
Role = Literal["weights", "resume", "part", "adapter", "data", "vocab", "config", "file"]


class Flag(NamedTuple):
    role: Role
    # What the program does when the path is absent. "may": that is not known, and it may be harmless.
    absent: Literal["stops", "scratch", "either", "may"] = "stops"
    # Whether a name on the Hugging Face Hub will do.
    hub: bool = False
    # Characters that join several paths.
    joined_by: str = ""
    # Whether the value is a path whatever it looks like. Otherwise it may be a name or a keyword.
    always_path: bool = False
    # Whether other programs use the same name for the place that they save to.
    or_saves: bool = False
    # For a folder, a pattern that some name in it must match.
    holds: str | None = None


class Tuning(Protocol):
    """Whether a command trains an adapter or all weights, and the option that names the modules."""

    @property
    def is_adapter(self) -> bool: ...

    @property
    def named_by(self) -> Option | None: ...

    def check_base(self, base: Checkpoint, log: Log) -> None: ...

    def check_resumed(self, saved: Checkpoint, base: Checkpoint | None, log: Log) -> None: ...


@dataclass(frozen=True)
class Trainer:
    name: str
    # It is this one if the program's name matches, or if all the flags of one group are given as spelled.
    programs: str = ""
    signs: tuple[tuple[str, ...], ...] = ()
    flags: Mapping[str, Flag] = field(default_factory=dict)
    saves: tuple[str, ...] = ()
    default_save: str | None = None
    # The names that it writes in that folder; None for any.
    saved_names: str | None = None
    usual_names: tuple[str, ...] = ()
    # Adds to a job what the program restores and reads beyond the paths that `flags` name outright.
    implicit_restores: Callable[[Job], None] | None = None
    # Whether its data is ids, and not text.
    encoded_data: bool = False
    # What decides the model: the flags and config, or the folder that it starts from.
    model_from: Literal["flags", "folder"] = "flags"
    short_flags: Mapping[str, str] = field(default_factory=dict)
    # Whether a resume is known to go wrong without optimizer state.
    needs_state: bool = False
    # Whether the script has a training loop of its own, which may set the rate or the schedule again.
    is_own_loop: bool = False
    # Ends the advice to start from the weights alone.
    weights_alone: str = ""
    # Starting points that a checkpoint in the save folder takes the place of.
    starting_points: tuple[str, ...] = ()
    # Two runs that differ in one of these cannot share a checkpoint. `a|b` are spellings of one flag.
    model_flags: tuple[str, ...] = ()
    # Switches that add a part to the model, and that no other setting shows.
    part_switches: tuple[str, ...] = ()
    # The flags that say when the run ends.
    end_flags: tuple[str, ...] = ()
    # Saved progress that it goes on from even without its optimizer.
    progress_records: tuple[str, ...] = ()
    # For a job whose flags alone say how long a sequence may be, the model that it builds.
    new_model: Callable[[Job], Conventions | None] | None = None
    # Why its loader cannot take an intact checkpoint, where it cannot.
    refusal: Callable[[Job, RequiredPath, Checkpoint], Fact | None] | None = None
    # What follows from a checkpoint that names classes. Without this, the trainer loads its own.
    judge_classes: Callable[[Job, RequiredPath, Checkpoint, Fact], Fact | None] | None = None
    # What the command trains, where its flags say.
    tuning: Callable[[Job], Tuning | None] | None = None
    # Whether the program's own code hands a file to it, for a command that shows no sign.
    is_in_code: Callable[[Job], bool] | None = None
    # The tensor that it takes a reward model's head from, and the file that it saves that in.
    reward_head: tuple[str, str] | None = None
    # For a name that any script might have: what a Python file of that name must import.
    package: str = ""


def each(names: str, flag: Flag) -> dict[str, Flag]:
    return dict.fromkeys(names.split(), flag)


# Values for `Flag.holds`: no folder will do, and the weights must lie directly in it.
FILE_ONLY = "(?!)"
WEIGHTS = (
    rf"(?!training_args|rng_state).+({'|'.join(map(re.escape, WEIGHT_SUFFIXES))})"
    r"|model_index\.json|global_step.*|.*fsdp.*"
)
