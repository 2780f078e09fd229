"""A model and a dry run, with what was seen of the script's own loading."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ckptcheck.records.causes import AbsentEntry, Rebuild
from ckptcheck.records.checkpoint import Shape, Tensor
from ckptcheck.records.model import Model
from ckptcheck.records.run import Crash, Site, Trace


class SeenFile(NamedTuple):
    """Weights that a script opened."""

    path: str
    # The file and the line that opened them.
    place: tuple[str, int] | None
    is_loaded: bool
    # Whether each model that they went into had just their names and shapes.
    is_exact: bool
    # A pickled or scripted module, which brings its own architecture.
    is_whole_model: bool
    # For each class of model, its tensors in the order in which it was given them.
    models: Mapping[str, Sequence[Tensor]]


class SeenOptimizer(NamedTuple):
    """A call of an optimizer's `load_state_dict`."""

    path: str
    place: tuple[str, int] | None
    # The number of parameters in each group, as saved and as built.
    was: Sequence[int]
    now: Sequence[int]
    # Each moment of another shape than its parameter: its position, and the two shapes.
    wrong: Sequence[tuple[int, Shape, Shape]]


class Observation(NamedTuple):
    """What a script restored on its way to training."""

    files: Sequence[SeenFile] = ()
    optimizers: Sequence[SeenOptimizer] = ()
    # The class of its model, if it built one.
    model: str | None = None
    # Whether it came to where it would train.
    is_ready: bool = False
    failure: str | None = None
    # The lines at which a model refused what it was given. The script was let go on.
    misfits: Sequence[str] = ()
    settings: Mapping[str, Any] = {}


class ScriptModel(Model):
    """One that a command built."""

    rebuild: Rebuild | None = None
    # Whether its own load was lenient, and what it trains; None if it stopped before that could be seen.
    is_loaded_leniently: bool = False
    trained: frozenset[str] | None = None
    # Whether the script itself loaded the checkpoint into it.
    is_loaded: bool = False
    observation: Observation | None = None


@dataclass
class DryRun(Trace):
    # The weights that the command names as a start, with what names each, and all weights that it opened.
    starts: dict[str, str] = field(default_factory=dict)
    opened: set[str] = field(default_factory=set)
    # For each restored model, its tensors that an optimizer holds.
    trained: dict[str, set[str]] = field(default_factory=dict)
    # By the model and the line of the restore that did not fit.
    rebuilds: dict[tuple[str, Site], Rebuild | None] = field(default_factory=dict)
    absent_entries: dict[Crash, AbsentEntry | None] = field(default_factory=dict)
    # The last files that the script looked for before each crash, and did not find.
    absent_files: dict[Crash, tuple[str, ...]] = field(default_factory=dict)
