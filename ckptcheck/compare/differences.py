"""The ways in which a checkpoint and a model can differ."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Literal

from ckptcheck.compare.matching import Match
from ckptcheck.records.facts import Circumstance, Fact
from ckptcheck.records.settings import SettingChange
from ckptcheck.records.vocabulary import Pairing, TokenChanges

if TYPE_CHECKING:
    from ckptcheck.conversions.base import Conversion, ConversionKind, Transfer
    from ckptcheck.records.causes import Rebuild

CastLoss = Literal["packed", "imaginary parts", "fractions", "rounding", "scales", "truth", "wrapping"]
SizeOutcome = Literal["size mismatch", "index error", "mask row", "padding", "grown", "unless code adds rows"]
SettingOutcome = Literal[
    "silent",
    "may compute",
    "other network",
    "shared layers",
    "misfit or silent",
    "stops",
    "stops if other network",
    "allowed",
    "new head",
    "resized",
    "stops if size",
]


class TensorDifference(Fact):
    """`names` are those in `match`, which the loader may have given."""

    match: Match
    names: Sequence[str]


class NothingLoads(TensorDifference):
    """No tensor has a partner."""

    topic = "nothing_loads"
    # Its modules that would each fit the model.
    sub_models: Sequence[str] = ()

    @property
    def rule(self) -> str:
        return "renamed-keys" if self.sub_models else "nothing-loads"


class Renamed(TensorDifference):
    """Tensors that are on both sides under different names."""

    rule = "renamed-keys"


class Absent(TensorDifference):
    """Tensors of the model that the checkpoint lacks."""

    rule = "missing-keys"
    excused_by: Literal["loader", "allow"] | None = None
    is_new_head: bool = False
    are_new_modules: bool = False


class LeftOver(TensorDifference):
    """Tensors of the checkpoint for which the model has no place."""

    rule = "unexpected-keys"
    excused_by: Literal["loader", "allow"] | None = None


class Reshaped(TensorDifference):
    """Tensors with another layout, or with another shape that `--allow` expects."""

    rule = "shape-mismatch"
    how: Literal["rank", "transposed", "allowed"]


class SizeDifference(TensorDifference):
    """One size that changed, with every tensor that has it."""

    was: int
    now: int


class Resized(SizeDifference):
    """A width, or another dimension. `dimension` is the setting or the size of a spec that has this value."""

    rule = "shape-mismatch"
    dimension: str | None


class Converted(TensorDifference):
    """Layers that the model stores in another way. The conversions are all of one kind."""

    topic = "conversions"
    conversions: Sequence[Conversion]
    transfers: Sequence[Transfer]

    @property
    def kind(self) -> ConversionKind:
        return self.conversions[0].kind

    @property
    def rule(self) -> str:
        return "renamed-keys" if self.kind in ("fold", "merge", "split", "fuse") else "shape-mismatch"


class ConvertedSize(Converted, Resized):
    """A size that a conversion can change, and that a setting may explain like any other."""

    rule = "shape-mismatch"


class RowsDiffer(SizeDifference):
    """An embedding of another size, where no vocabulary says why."""

    rule = "vocab-size"
    role: str


class RowsByPosition(Circumstance):
    """The command that keeps the first rows of a table of speakers or the like, which rests on a guess."""

    topic = "vocab_size"
    words: Sequence[str]


class VocabularySize(SizeDifference):
    """An embedding that is sized for another vocabulary."""

    rule = "vocab-size"
    pairing: Pairing
    pairings: Sequence[Pairing]
    changes: TokenChanges | None
    outcome: SizeOutcome


class VocabularyOrder(TensorDifference):
    """An embedding whose rows would stand for other tokens."""

    rule = "vocab-order"
    pairing: Pairing
    pairings: Sequence[Pairing]
    changes: TokenChanges


class Recast(TensorDifference):
    """Tensors that loading casts to another dtype, at a loss."""

    rule = "dtype-mismatch"
    was: str
    now: str
    loss: CastLoss


class SettingChanged(TensorDifference):
    """Changed settings that explain no difference of tensors. `names` are the tensors that they shape."""

    topic = "setting_changed"
    changes: Sequence[SettingChange]
    outcome: SettingOutcome

    @property
    def rule(self) -> str:
        return "vocab-size" if self.changes[0].kind == "vocabulary" else "setting-changed"


class ShapesDisagree(TensorDifference):
    """A size in a config that is not the one which the checkpoint's shapes show."""

    rule = "shape-mismatch"
    topic = "setting_changed"
    change: SettingChange
    quantity: str


class DueToSettings(Circumstance):
    """The changed settings that explain a difference, and the other differences that they explain."""

    topic = "setting_changed"
    changes: Sequence[SettingChange]
    model: str
    others: Sequence[TensorDifference]


class ShownByRebuild(Circumstance):
    """The model was built with these settings, and then had the checkpoint's shapes."""

    topic = "rebuilds"
    changes: Sequence[SettingChange]
    others: Sequence[TensorDifference]
    rebuild: Rebuild


class OfAnotherSize(Circumstance):
    """The other sizes, and the other number of layers, that go with a resized dimension."""

    topic = "shape_mismatch"
    others: Sequence[TensorDifference]
    # For each stack, how many layers the checkpoint has and how many the model.
    layers: Mapping[str, tuple[int, int]]


class IdleGlob(Fact):
    """An `--allow` that names no tensor."""

    rule = "missing-keys"
    glob: str


class UntrainedTokens(Fact):
    """New tokens whose rows exist, as spare ones."""

    rule = "vocab-size"
    added: int
    rows: int


class LostTokens(Fact):
    """The last tokens of the old vocabulary, which the new one lacks. Their rows pass for padding."""

    rule = "vocab-size"
    old: str
    tokens: Sequence[str]
    rows: int
    size: int


class OrderNotAsFrozen(Fact):
    """A vocabulary whose tokens have other ids than a spec recorded."""

    rule = "vocab-order"
    spec: str


class FittedToAnother(Fact):
    """A copy whose record names another vocabulary. It cannot tell moved tokens from appended ones."""

    rule = "vocab-order"
    vocabulary: str


class WrongOldVocabulary(Fact):
    """An `--old-vocab` that does not fit the checkpoint."""

    rule = "vocab-size"
    size: int
    rows: int


def changed_setting(fact: Fact) -> SettingChange | None:
    """The setting that is at fault, where one is."""
    if isinstance(fact, SettingChanged):
        return fact.changes[0]
    if isinstance(fact, ShapesDisagree):
        return fact.change
    return next((each.changes[0] for each in fact.circumstances if isinstance(each, DueToSettings)), None)


def is_about_rows(fact: Fact) -> bool:
    """Whether an embedding has another number of rows than it needs, or has them in another order."""
    if isinstance(fact, SettingChanged):
        return fact.changes[0].kind == "vocabulary"
    return isinstance(fact, VocabularySize | RowsDiffer | VocabularyOrder | OrderNotAsFrozen)
