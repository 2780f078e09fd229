"""Which tensors of two checkpoints hold the same numbers, and in what layout."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Literal, NamedTuple

from ckptcheck.records.checkpoint import Shape
from ckptcheck.records.values import Distance

How = Literal[
    "equal",
    "cast",
    "transposed",
    "reshaped",
    "permuted",
    "split",
    "fused",
    "merged",
    "changed",
    "lost",
    "new",
]
LAYOUT_CHANGES = ("transposed", "reshaped", "permuted", "split", "fused")
LOSSES = ("changed", "lost", "new")

# How far rounding to a dtype may move a number, as a share of it. For float32, a few roundings.
_ROUNDING = {"bfloat16": 2**-8, "float16": 2**-11, "float32": 2**-21}


def rounding_of(dtypes: Iterable[str]) -> float:
    """That of the narrowest, and at least float32's."""
    return max(_ROUNDING.get(dtype, 0) for dtype in (*dtypes, "float32"))


class TensorPair(NamedTuple):
    """Tensors of OLD, and those of NEW that they became. The parts of a split or a fusion are in order."""

    old: tuple[str, ...]
    new: tuple[str, ...]
    how: How
    # Where the parts or the lines were also transposed, or taken in another order.
    also: tuple[How, ...] = ()
    # Why a tensor needs no partner.
    excuse: Literal["tie", "buffer"] | None = None
    # Whether other tensors have the same numbers, so that names chose between them.
    is_by_name: bool = False
    distance: Distance | None = None
    # For a merge that went wrong: how many times the adapter's update was added, where that explains it.
    share: float | None = None

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((*self.old, *self.new)))

    @property
    def is_one_to_one(self) -> bool:
        return len(self.old) == len(self.new) == 1


class Cut(NamedTuple):
    """A tensor as lines: one for each index of `axis`, and where it is stacked, of the first axis too."""

    name: str
    shape: Shape
    axis: int
    is_stacked: bool = False

    @property
    def lines(self) -> int:
        return self.shape[self.axis] * (self.shape[0] if self.is_stacked else 1)

    @property
    def width(self) -> int:
        return math.prod(self.shape) // self.lines

    @property
    def is_by_column(self) -> bool:
        return math.prod(self.shape[self.is_stacked : self.axis]) > 1
