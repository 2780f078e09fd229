"""How far one tensor is from another, a block at a time."""

from __future__ import annotations

import itertools
import math
import threading
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ckptcheck.formats.checkpoints import numbers
from ckptcheck.formats.checkpoints.summaries import is_inexact
from ckptcheck.records.checkpoint import Shape, Tensor, is_contiguous
from ckptcheck.records.values import Distance

# The arithmetic needs several wide copies of what it works on.
_STEP_ELEMENTS = 1 << 16
# Tensors that lie in different orders take large blocks, so only one such pair is read at a time.
_ONE_SCATTERED = threading.Lock()

# The sums of squares of the change and of each side, and the largest change.
_Step = tuple[list[float], float]


def comparable(old: Tensor, new: Tensor) -> bool:
    if old.shape != new.shape or any(map(numbers.why_unreadable, _or_bytes(old, new))):
        return False
    # Across a network, each of the many small reads would be a request.
    is_far = any(tensor.storage and not tensor.storage.source.is_local for tensor in (old, new))
    is_large = old.elements > numbers.SCATTERED_BLOCK_ELEMENTS
    return not (is_far and is_large) or all(map(is_contiguous, _as_first_lies(old, new)))


def distance(old: Tensor, new: Tensor, advance: Callable[[int], None]) -> Distance:
    """`comparable` must hold."""
    as_bytes = numbers.numpy_dtype(old.dtype) is None
    equal, rounded = True, old.dtype != new.dtype and is_inexact(old.dtype) and is_inexact(new.dtype)
    squares, largest = np.zeros(3), 0.0
    with np.errstate(all="ignore"):
        for before, after in _side_by_side(*_or_bytes(old, new), advance):
            step_squares, step_largest = _quick_step(before, after) or _careful_step(before, after)
            squares += step_squares
            largest = max(largest, step_largest)
            equal = equal and step_largest == 0
            rounded = rounded and _is_rounding(before, after)
    if equal:
        return Distance(True, False, 0.0, 0.0)
    if as_bytes or not np.isfinite(squares).all():
        return Distance(False)
    return Distance(False, rounded, math.sqrt(squares[0] / (max(squares[1:]) or 1)), largest)


def _quick_step(before: NDArray[Any], after: NDArray[Any]) -> _Step | None:
    """In float32, which serves for narrow floats as long as everything stays finite."""
    if any(values.dtype.kind in "iubc" or values.dtype.itemsize > 4 for values in (before, after)):
        return None
    a, b = before.astype(np.float32, copy=False), after.astype(np.float32, copy=False)
    change = b - a
    squares = [float(np.einsum("i,i", values, values)) for values in (change, a, b)]
    return (squares, max(float(change.max()), -float(change.min()))) if math.isfinite(sum(squares)) else None


def _careful_step(before: NDArray[Any], after: NDArray[Any]) -> _Step:
    a, b = _widened(before), _widened(after)
    change = np.abs(np.where(_differ(a, b), b - a, 0))
    largest = float(change.max())
    # Whole numbers past 2**53 can differ and still be the same float.
    if not largest and before.dtype.kind in "iu" and after.dtype.kind in "iu" and (before != after).any():
        largest = 1.0
    return [float(np.einsum("i,i", change, change)), _squared(a), _squared(b)], largest


def _or_bytes(old: Tensor, new: Tensor) -> tuple[Tensor, Tensor]:
    """Packed values of one type, such as GGUF's blocks, can still be equal byte for byte."""
    is_packed = old.dtype == new.dtype and numbers.numpy_dtype(old.dtype) is None
    if not (is_packed and old.storage and new.storage and old.storage.size == new.storage.size):
        return old, new
    if any(tensor.strides is not None or tensor.layout != "dense" for tensor in (old, new)):
        return old, new
    return Tensor((old.storage.size,), "uint8", old.storage), Tensor(
        (new.storage.size,), "uint8", new.storage
    )


def _side_by_side(
    old: Tensor, new: Tensor, advance: Callable[[int], None]
) -> Iterator[tuple[NDArray[Any], NDArray[Any]]]:
    old, new = _as_first_lies(old, new)
    most = numbers.block_elements(old, new)
    is_scattered = most > numbers.BLOCK_ELEMENTS
    turn = _ONE_SCATTERED if is_scattered else nullcontext()
    with turn, numbers.Numbers(old) as first, numbers.Numbers(new) as second:
        for box in (_tiles if is_scattered else numbers.boxes)(old.shape, most):
            before, after = first.read(box).reshape(-1), second.read(box).reshape(-1)
            for start in range(0, len(before), _STEP_ELEMENTS):
                yield before[start:][:_STEP_ELEMENTS], after[start:][:_STEP_ELEMENTS]
            advance(before.nbytes)


def _as_first_lies(old: Tensor, new: Tensor) -> tuple[Tensor, Tensor]:
    if old.strides is None or new.strides is None:
        return old, new
    order = numbers.storage_order(old)
    return numbers.permuted(old, order), numbers.permuted(new, order)


def _tiles(shape: Shape, most: int) -> Iterator[numbers.Box]:
    """Boxes that are nearly square, and so take few reads whichever way a tensor lies."""
    sides = [max(size, 1) for size in shape]
    while math.prod(sides) > most:
        longest = sides.index(max(sides))
        sides[longest] = (sides[longest] + 1) // 2
    for corner in itertools.product(*(range(0, size, side) for size, side in zip(shape, sides, strict=True))):
        yield numbers.Box(
            corner, tuple(min(s, n - at) for s, n, at in zip(sides, shape, corner, strict=True))
        )


def _widened(values: NDArray[Any]) -> NDArray[Any]:
    return values.astype(np.complex128 if values.dtype.kind == "c" else np.float64)


def _differ(a: NDArray[Any], b: NDArray[Any]) -> Any:
    """A NaN that stays one has not changed."""
    return (a != b) & ((a == a) | (b == b))


def _squared(values: NDArray[Any]) -> float:
    """Of the finite values, so that a mask does not hide how far the rest moved."""
    parts = values.view(np.float64)
    total = float(np.einsum("i,i", parts, parts))
    return total if math.isfinite(total) else float(np.square(parts[np.isfinite(parts)]).sum())


def _is_rounding(before: NDArray[Any], after: NDArray[Any]) -> bool:
    """Each value of one side is the nearest that its dtype has to the other's."""
    if "c" in (before.dtype.kind, after.dtype.kind):
        return False
    pairs = sorted(((before, after), (after, before)), key=lambda pair: pair[1].itemsize)
    for exact, cast in pairs:
        # Not every narrow float can be cast straight to every other.
        nearest = exact.astype(np.float64 if exact.itemsize > 4 else np.float32, copy=False).astype(
            cast.dtype
        )
        if nearest.tobytes() == cast.tobytes() or not _differ(_widened(nearest), _widened(cast)).any():
            return True
    return False
