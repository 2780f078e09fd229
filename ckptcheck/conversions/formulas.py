"""How a tensor's numbers are computed from stored ones, a run of rows at a time."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ckptcheck.records.checkpoint import Shape, Tensor

# A numpy array, and what gives a run of one along its first axis. A scalar counts as one row.
Block = Any
RowReader = Callable[[slice], Block]
ALL = slice(None)


@dataclass(frozen=True, eq=False)
class Formula:
    shape: Shape
    inputs: tuple[Formula | Tensor, ...]
    # Takes a reader for each input. It is called only when the tensor is written.
    start: Callable[..., RowReader]


Values = Formula | Tensor


def at_once(shape: Shape, compute: Callable[..., Block], *inputs: Values) -> Formula:
    """For arithmetic that needs all the numbers of its inputs."""

    def start(*readers: RowReader) -> RowReader:
        result = compute(*(read(ALL) for read in readers)).reshape(shape or 1)
        return lambda rows: result[rows]

    return Formula(shape, inputs, start)


def row_by_row(shape: Shape, compute: Callable[..., Block], *inputs: Values) -> Formula:
    """For arithmetic in which each row needs only the same row of its inputs."""
    return Formula(shape, inputs, lambda *readers: lambda rows: compute(*(read(rows) for read in readers)))


def unchanged(values: Values) -> Formula:
    return values if isinstance(values, Formula) else row_by_row(values.shape, lambda rows: rows, values)


def widened(block: Block) -> Block:
    """Arithmetic is never done in half precision."""
    return block if block.itemsize >= 4 else block.astype("float32")
