"""The numbers of a converted tensor, a block of rows at a time."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import ExitStack

import numpy as np

from ckptcheck.conversions.formulas import Block, Formula, RowReader, Values
from ckptcheck.fixes.edits import Edit
from ckptcheck.formats.checkpoints.numbers import BLOCK_ELEMENTS, Box, Numbers, numpy_dtype
from ckptcheck.records.errors import Fault
from ckptcheck.records.facts.edits import EditRefused


def converted_blocks(edit: Edit, formula: Formula) -> Iterator[Block]:
    """In the edit's dtype."""
    total, step = (formula.shape or (1,))[0], max(BLOCK_ELEMENTS // math.prod(formula.shape[1:]), 1)

    with ExitStack() as files:
        try:
            with _strict_arithmetic():
                read = _reader(formula, files)
            for first in range(0, total, step):
                with _strict_arithmetic():
                    rows = read(slice(first, min(first + step, total)))
                    block = rows.astype(numpy_dtype(edit.dtype), copy=False)
                yield block
        except FloatingPointError:
            name = edit.stored or ""
            message = f"converting {name} divides by zero, or gives a value that {edit.dtype} cannot hold"
            advice = "Look for zeros and huge values with ckptcheck inspect --values"
            raise Fault(EditRefused(None, "bad-values", message, advice, keys=(name,))) from None


def _strict_arithmetic() -> np.errstate:
    return np.errstate(divide="raise", over="raise", invalid="raise", under="ignore")


def _reader(values: Values, files: ExitStack) -> RowReader:
    if isinstance(values, Formula):
        return values.start(*(_reader(each, files) for each in values.inputs))
    numbers, shape = files.enter_context(Numbers(values)), values.shape

    def rows(wanted: slice) -> Block:
        if not shape:
            return numbers.read(Box((), ())).reshape(1)
        first, last, _ = wanted.indices(shape[0])
        return numbers.read(Box((first, *[0] * (len(shape) - 1)), (last - first, *shape[1:])))

    return rows
