"""Whether two tensors hold the same numbers, but for a cast. Every value is read, a block at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ckptcheck.formats.checkpoints import numbers
from ckptcheck.records.checkpoint import Tensor
from ckptcheck.records.sameness import Cut

# Reading through this many values that are not wanted costs as much as a further read.
_GAP_ELEMENTS = 1 << 13

Advance = Callable[[int], None]


def is_float(values: NDArray[Any]) -> bool:
    # The narrow floats that numpy lacks have no kind of their own.
    return values.dtype.kind not in "iubc"


def rounded(values: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    """As torch casts floats, which is by way of float32."""
    if values.dtype == dtype:
        return values
    with np.errstate(all="ignore"):
        return values.astype(np.float64 if dtype.itemsize > 4 else np.float32, copy=False).astype(dtype)


def agree(one: NDArray[Any], other: NDArray[Any]) -> bool:
    """They are equal, or each value of one is the nearest that its dtype has to the other's."""
    if one.dtype == other.dtype or not (is_float(one) and is_float(other)):
        return _equal(one, other)
    for exact, cast in ((one, other), (other, one)):
        if cast.itemsize <= exact.itemsize and _equal(rounded(exact, cast.dtype), cast):
            # A cast that overflows has not kept the number.
            return bool((np.isfinite(exact) == np.isfinite(cast)).all())
    return False


def agree_in_order(old: Tensor, new: Tensor, advance: Advance) -> bool:
    """Their shapes may differ."""
    if old.elements != new.elements:
        return False
    with closing(numbers.blocks(old)) as olds, closing(numbers.blocks(new)) as news:  # type: ignore[type-var]
        after: NDArray[Any] = np.empty(0)
        for before in olds:
            advance(before.nbytes)
            while len(before):
                after = after if len(after) else next(news)
                shared = min(len(before), len(after))
                if not agree(before[:shared], after[:shared]):
                    return False
                before, after = before[shared:], after[shared:]
    return True


def agree_by_line(
    part: Tensor, part_cut: Cut, whole: Tensor, whole_cut: Cut, places: NDArray[Any], advance: Advance
) -> bool:
    """`places` has, for each line of the part, the line of the whole that should equal it."""
    step = max(numbers.SCATTERED_BLOCK_ELEMENTS // part_cut.width, 1)
    with numbers.Numbers(part) as parts, numbers.Numbers(whole) as wholes:
        for first in range(0, part_cut.lines, step):
            wanted = places[first : first + step]
            values = _lines(parts, part_cut, first, first + len(wanted))
            for near in _neighbours(wanted, whole_cut, step):
                low, high = int(wanted[near[0]]), int(wanted[near[-1]])
                found = _lines(wholes, whole_cut, low, high + 1)[wanted[near] - low]
                if not agree(values[near].reshape(-1), found.reshape(-1)):
                    return False
            advance(values.nbytes)
    return True


def _neighbours(wanted: NDArray[Any], cut: Cut, most: int) -> Iterator[NDArray[Any]]:
    """Indices of `wanted`, in groups whose lines are best read at once."""
    order = np.argsort(wanted)
    lines = wanted[order]
    is_apart = np.diff((lines - lines[0]) // most) > 0
    if not cut.is_by_column:
        is_apart |= (np.diff(lines) - 1) * cut.width > _GAP_ELEMENTS
    yield from np.split(order, np.flatnonzero(is_apart) + 1)


def _lines(reader: numbers.Numbers, cut: Cut, first: int, end: int) -> NDArray[Any]:
    found = []
    while first < end:
        sheet, start = divmod(first, cut.shape[cut.axis])
        size = min(end - first, cut.shape[cut.axis] - start)
        corner, shape = [0] * len(cut.shape), list(cut.shape)
        if cut.is_stacked:
            corner[0], shape[0] = sheet, 1
        corner[cut.axis], shape[cut.axis] = start, size
        block = reader.read(numbers.Box(tuple(corner), tuple(shape)))
        found.append(np.moveaxis(block, cut.axis, 0).reshape(size, -1))
        first += size
    return found[0] if len(found) == 1 else np.concatenate(found)


def _equal(one: NDArray[Any], other: NDArray[Any]) -> bool:
    """A NaN that stays one has not changed, and neither has a zero that changes its sign."""
    if one.dtype == other.dtype:
        bits = f"u{min(one.itemsize, 8)}"
        if (one.view(bits) == other.view(bits)).all():
            return True
    one, other = (values.astype(np.float64) if is_float(values) else values for values in (one, other))
    return bool(((one == other) | ((one != one) & (other != other))).all())
