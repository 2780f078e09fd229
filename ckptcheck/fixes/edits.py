"""A plan: what becomes of each tensor, and the account of it that the user reads."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from ckptcheck.fixes.rows import RowMap
from ckptcheck.records.checkpoint import ITEM_BYTES, Shape, Tensor
from ckptcheck.records.facts import Fact
from ckptcheck.records.facts.edits import Edited, EditRefused, Loss
from ckptcheck.records.findings import Skipped

if TYPE_CHECKING:
    from ckptcheck.conversions.base import Transfer
    from ckptcheck.conversions.formulas import Formula

ROWS_DROPPED = Loss("row dropped", "rows dropped")
ROWS_UNTRAINED = Loss("row starts untrained", "rows start untrained")
TENSORS_DROPPED = Loss("tensor dropped", "tensors dropped")
TENSORS_UNTRAINED = Loss("tensor starts untrained", "tensors start untrained")
TENSORS_ROUNDED = Loss("tensor rounded", "tensors rounded")
OPTIMIZERS_DROPPED = Loss("optimizer's state dropped", "optimizers' state dropped")
MOMENTS_DROPPED = Loss("parameter's moments dropped", "parameters' moments dropped")
TOKENS_UNKNOWN = Loss("token becomes <unk>", "tokens become <unk>")
ENTRIES_DROPPED = Loss("saved entry dropped", "saved entries dropped")


class Edit(NamedTuple):
    """One tensor of the copy."""

    # Its name in the input, and the tensor there. Both are None for one that the input lacks.
    stored: str | None
    tensor: Tensor | None
    shape: Shape
    dtype: str
    rows: RowMap | None = None
    axis: int = 0
    # The name that seeds its fresh values, where it gets those.
    fresh: str | None = None
    # How new rows start: "mean", "pieces" or "zero".
    init: str = "mean"
    # For the lengths of a weight-normalized layer, its directions.
    directions: Tensor | None = None
    # For a vector that holds many tensors end to end, the edit of each.
    parts: tuple[Edit, ...] = ()
    # For the result of a conversion, how it is computed. `tensor` is then the first that goes into it.
    formula: Formula | None = None
    transfer: Transfer | None = None

    @classmethod
    def keeping(cls, stored: str, tensor: Tensor) -> Edit:
        return cls(stored, tensor, tensor.shape, tensor.dtype)

    def following(self, rows: RowMap, axis: int, init: str = "mean") -> Edit:
        shape = tuple(rows.now if number == axis else size for number, size in enumerate(self.shape))
        return self._replace(shape=shape, rows=rows, axis=axis, init=init)

    @property
    def changes_values(self) -> bool:
        return (
            self.tensor is None
            or bool(self.rows or self.fresh or self.parts or self.formula)
            or self.dtype != self.tensor.dtype
        )

    @property
    def size(self) -> int:
        """In bytes. A dtype that packs its values has the size of its storage."""
        if self.dtype not in ITEM_BYTES and self.tensor and self.tensor.storage:
            return self.tensor.storage.size
        return self.elements * ITEM_BYTES.get(self.dtype, 0)

    @property
    def elements(self) -> int:
        return math.prod(self.shape)

    @property
    def sharing(self) -> object:
        """Equal for edits whose results are tied."""
        origin = self.fresh or self.formula or (self.tensor and self.tensor.identity) or id(self)
        return origin, self.shape, self.dtype, bool(self.rows)


class Fitted(NamedTuple):
    """Tensors of the copy that have a row for each id of one vocabulary, whether or not any row moved."""

    rows: RowMap
    names: tuple[str, ...]
    # Whether they start afresh, so that nothing of the old rows is kept.
    is_fresh: bool = False


@dataclass
class Plan:
    # By their names in the copy, in the input's order.
    edits: dict[str, Edit]
    dropped: dict[str, Tensor] = field(default_factory=dict)
    fitted: list[Fitted] = field(default_factory=list)
    # The conversions. The tensors that they absorb into others are among the dropped.
    transfers: Sequence[Transfer] = ()
    # Entries that a model's config.json must have, whether or not it had them.
    settings: dict[str, object] = field(default_factory=dict)
    # Notes on what changes, each with what it loses.
    notes: list[Fact] = field(default_factory=list)
    # The numbers lost, by kind.
    losses: Counter[Loss] = field(default_factory=Counter)
    skipped: list[Skipped] = field(default_factory=list)
    # The errors that the copy would still have. With any, nothing is written.
    left: list[Fact] = field(default_factory=list)

    @property
    def renamed(self) -> Mapping[str, str]:
        """From names in the input to other names in the copy."""
        kept = {edit.stored for name, edit in self.edits.items() if edit.stored == name}
        return {e.stored: name for name, e in self.edits.items() if e.stored and e.stored not in kept}

    def tell(
        self, rule: str, change: str, keys: Iterable[str] = (), losses: Mapping[Loss, int] | None = None
    ) -> None:
        lost = +Counter(losses)
        self.losses += lost
        self.notes.append(Edited(None, rule, change, lost, keys=tuple(keys), severity="note"))

    @property
    def changes_rows(self) -> bool:
        return any(each.rows.changes_rows for each in self.fitted)

    def refuse(self, rule: str, obstacle: str, keys: Iterable[str] = (), advice: str | None = None) -> None:
        self.left.append(EditRefused(None, rule, obstacle, advice, keys=tuple(keys)))
