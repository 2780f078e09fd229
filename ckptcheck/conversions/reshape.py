"""A 1x1 convolution and a Linear layer, or any tensor that differs only by dimensions of 1."""

from __future__ import annotations

from ckptcheck.conversions.base import Adaptation, BothSides, Conversion, Weight
from ckptcheck.conversions.formulas import Formula, Values, at_once, row_by_row

_RESHAPE = Conversion(
    "reshape",
    "weights that differ from the model's only by dimensions of 1, as a 1x1 convolution does from Linear",
    "reshape",
)


def adapt(old: Weight, new: Weight, sides: BothSides) -> Adaptation | None:
    was, now = ([size for size in side.shape if size != 1] for side in (old, new))
    if len(old.shape) == len(new.shape) or was != now:
        return None

    def apply(values: Values) -> Formula:
        if old.shape[:1] == new.shape[:1]:
            return row_by_row(new.shape, lambda rows: rows.reshape(len(rows), *new.shape[1:]), values)
        return at_once(new.shape, lambda block: block, values)

    return Adaptation(_RESHAPE, apply, only_moves=True)
