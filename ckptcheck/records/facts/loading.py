"""What a framework's own loader shows as it builds a model, or as it would restore one."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ckptcheck.records.facts import Fact


class TrainedApart(Fact):
    """Tensors that the model ties, and that hold different values in the checkpoint."""

    rule = "setting-changed"
    model: str
    first_tie: Sequence[str]


class IncompleteParts(Fact):
    """Stored tensors that a loader joins, and cannot. `parts` counts them by the tensor that they make."""

    rule = "missing-keys"
    loader: str
    parts: Mapping[str, int]


class NotConvertedOnResume(Fact):
    """Tensors that a first load renames or converts, and that a resume passes over."""

    topic = "missing_keys"
    trainer: str
    loader: str
    mapping: Mapping[str, str]
    is_renaming: bool
    advice: str

    @property
    def rule(self) -> str:
        return "renamed-keys" if self.is_renaming else "missing-keys"


class ReplacedHead(Fact):
    """A head that the loader replaces by a new one for another number of classes."""

    topic = "shape_mismatch"
    loader: str
    model: str
    heads: Sequence[str]
    was: int
    now: int

    @property
    def rule(self) -> str:
        return "shape-mismatch" if self.was else "missing-keys"


class NoTargetModules(Fact):
    """A base that has none of the modules that an adapter is for."""

    rule = "nothing-loads"
    base: str
    wanted: str | Sequence[str]
    present: Sequence[str]
    trained_on: str | None


class RestoredFirst(Fact):
    """A file beside the checkpoint that a run in the same folder would restore instead."""

    rule = "stale-file"
    trainer: str
    save_flag: str


class NoWeights(Fact):
    """A checkpoint in which no tensor was found."""

    rule = "nothing-loads"


class ExtraStateAbsent(Fact):
    """What a module keeps beside its tensors, and the checkpoint lacks."""

    rule = "missing-keys"
