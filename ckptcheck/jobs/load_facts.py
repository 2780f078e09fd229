"""What a program's own code shows about its load of a checkpoint."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Literal

from ckptcheck.jobs.module_names import Stranded
from ckptcheck.records.facts import Fact
from ckptcheck.records.settings import SettingChange
from ckptcheck.shell.words import SourceSpan

_OF_THE_RUN = re.compile(
    r"optim|(^|_)(opt|lr|rate|acc\w*|amp|rng)($|_)|sched|scaler|epoch|step|iter|best|loss"
)

Form = Literal["state dict", "dict", "list", "model"]


class LoadFact(Fact):
    topic = "own_loading"
    # The code that does it.
    spot: SourceSpan


class EntriesAbsent(LoadFact):
    """Keys that the code reads from a loaded file, or from its entry at `inside`."""

    wanted: Sequence[str]
    inside: Sequence[str]
    form: Form
    held: Sequence[str]
    # For a wanted key, the one that is there in its place.
    meant: dict[str, str]
    # Whether some weights of the file do reach a model.
    loads_weights: bool
    # A file beside it that has them all.
    sibling: str | None = None

    @property
    def is_about_run(self) -> bool:
        return all(map(is_of_the_run, self.wanted))

    @property
    def rule(self) -> str:
        if self.is_about_run:
            return "resume-state"
        return "missing-keys" if self.loads_weights else "nothing-loads"


class TakenForModel(LoadFact):
    """A dict on which the code calls a model's method."""

    rule = "nothing-loads"
    method: str
    weights_at: str | None


class NoStateDict(LoadFact):
    """A wrapper or a whole model that the code hands to `load_state_dict`."""

    rule = "nothing-loads"
    form: Form
    weights_at: Sequence[str | int]
    is_strict: bool


class PrefixDiffers(LoadFact):
    """Names that all have a wrapper's prefix which the model lacks, or the other way round."""

    rule = "renamed-keys"
    prefix: str
    is_in_file: bool
    model: str
    is_strict: bool


class PartsUnknown(LoadFact):
    """Tensors under names that the project's code gives to no module."""

    rule = "unexpected-keys"
    stranded: Sequence[Stranded]
    total: int
    is_strict: bool


class BuiltOtherwise(LoadFact):
    """Sizes that the code builds its model with, and that the shapes contradict."""

    rule = "setting-changed"
    changes: Sequence[SettingChange]
    built_at: str


def is_of_the_run(key: str) -> bool:
    return bool(_OF_THE_RUN.search(key.lower()))
