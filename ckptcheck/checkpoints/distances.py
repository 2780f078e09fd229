"""How far one tensor is from another, a block at a time."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ckptcheck.checkpoints import numbers
from ckptcheck.checkpoints.summaries import is_inexact
from ckptcheck.records.checkpoint import Tensor
from ckptcheck.records.values import Distance

# The arithmetic needs several wide copies of what it works on.
_STEP_ELEMENTS = 1 << 15
# Tensors that lie in different orders take large blocks, so only one such pair is read at a time.
_ONE_SCATTERED = threading.Lock()


def comparable(old: Tensor, new: Tensor) -> bool:
    return old.shape == new.shape and not any(map(numbers.why_unreadable, _or_bytes(old, new)))


def distance(old: Tensor, new: Tensor, advance: Callable[[int], None]) -> Distance:
    """`comparable` must hold."""
    as_bytes = numbers.numpy_dtype(old.dtype) is None
    equal, rounded = True, old.dtype != new.dtype and is_inexact(old.dtype) and is_inexact(new.dtype)
    squares, largest = np.zeros(3), 0.0
    with np.errstate(all="ignore"):
        for before, after in _side_by_side(*_or_bytes(old, new), advance):
            a = _widened(before)
            if before.dtype == after.dtype and before.tobytes() == after.tobytes():
                squares[1:] += _squared(a)
                continue
            b = _widened(after)
            changed = _differ(before, after) if before.dtype.kind in "iu" else _differ(a, b)
            change = np.abs(np.where(changed, b - a, 0))
            equal = equal and not changed.any()
            rounded = rounded and _is_rounding(before, after)
            squares += (np.einsum("i,i", change, change), _squared(a), _squared(b))
            largest = max(largest, float(change.max()))
    if equal:
        return Distance(True, False, 0.0, 0.0)
    if as_bytes or not np.isfinite(squares).all():
        return Distance(False)
    return Distance(False, rounded, math.sqrt(squares[0] / (max(squares[1:]) or 1)), largest)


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
    if old.strides is not None and new.strides is not None:
        order = numbers.storage_order(old)
        old, new = numbers.permuted(old, order), numbers.permuted(new, order)
    most = numbers.block_elements(old, new)
    turn = _ONE_SCATTERED if most > numbers.BLOCK_ELEMENTS else nullcontext()
    with turn, numbers.Numbers(old) as first, numbers.Numbers(new) as second:
        for box in numbers.boxes(old.shape, most):
            before, after = first.read(box).reshape(-1), second.read(box).reshape(-1)
            for start in range(0, len(before), _STEP_ELEMENTS):
                yield before[start:][:_STEP_ELEMENTS], after[start:][:_STEP_ELEMENTS]
            advance(before.nbytes)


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
    return any(
        not _differ(_widened(_widened(exact).astype(cast.dtype)), _widened(cast)).any()
        for exact, cast in ((before, after), (after, before))
    )
