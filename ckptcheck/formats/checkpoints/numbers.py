"""The values of any tensor as numpy arrays, a block at a time, in logical order and native byte order."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ckptcheck.formats.checkpoints.inline_tensors import with_storage
from ckptcheck.formats.checkpoints.storage_reader import StorageReader
from ckptcheck.records.checkpoint import (
    ITEM_BYTES,
    READABLE_LAYOUTS,
    Piece,
    Shape,
    Tensor,
    is_contiguous,
    strides_of,
)

# Small enough to stay in the processor's cache between one pass over it and the next.
BLOCK_ELEMENTS = 1 << 18
# Each block of a transposed tensor takes a read for every column, so these are larger.
SCATTERED_BLOCK_ELEMENTS = 1 << 21
MAX_SPAN_BYTES = 16 << 20
# An expanded view can have far more values than its file has bytes.
MAX_REPEATED_ELEMENTS = 1 << 30
# Reading through a gap this wide costs as much as a further read.
_GAP_BYTES = 16 << 10


class Box(NamedTuple):
    """A rectangular part of a tensor."""

    corner: Shape
    shape: Shape


@cache
def numpy_dtype(name: str) -> np.dtype[Any] | None:
    """None for a dtype whose values are packed or need a scale."""
    if name.startswith(("bfloat", "float8")):
        import ml_dtypes

        return np.dtype(getattr(ml_dtypes, name)) if hasattr(ml_dtypes, name) else None
    return np.dtype(name) if name in ITEM_BYTES and hasattr(np, name) else None


def why_unreadable(tensor: Tensor) -> str | None:
    """A few words on why `blocks` cannot give its values, or None where it can."""
    if tensor.layout not in READABLE_LAYOUTS:
        return tensor.layout
    # bfloat16 is always there, and asking would import it.
    if tensor.dtype != "bfloat16" and numpy_dtype(tensor.dtype) is None:
        return tensor.dtype
    if tensor.storage and tensor.elements > MAX_REPEATED_ELEMENTS + tensor.storage.size:
        return "a huge view of a few values"
    return "not stored" if tensor.layout == "dense" and tensor.storage is None else None


def blocks(tensor: Tensor) -> Iterator[NDArray[Any]]:
    """Flat arrays that together hold all its values. They may be read-only."""
    with Numbers(tensor) as numbers:
        for box in boxes(tensor.shape, block_elements(tensor)):
            yield numbers.read(box).reshape(-1)


def whole(tensor: Tensor) -> NDArray[Any]:
    """All its values at once, for a tensor that is known to be small."""
    with Numbers(tensor) as numbers:
        return numbers.read(Box((0,) * len(tensor.shape), tensor.shape))


def block_elements(*tensors: Tensor) -> int:
    return BLOCK_ELEMENTS if all(map(is_contiguous, tensors)) else SCATTERED_BLOCK_ELEMENTS


def boxes(shape: Shape, most: int) -> Iterator[Box]:
    """Boxes of at most `most` values that follow each other in logical order."""
    if 0 in shape:
        return
    if math.prod(shape) <= most:
        yield Box((0,) * len(shape), shape)
        return
    axis = next(axis for axis in range(len(shape)) if math.prod(shape[axis + 1 :]) <= most)
    rest = shape[axis + 1 :]
    step = most // math.prod(rest)
    for outer in itertools.product(*map(range, shape[:axis])):
        for first in range(0, shape[axis], step):
            size = min(step, shape[axis] - first)
            yield Box((*outer, first, *[0] * len(rest)), (*[1] * axis, size, *rest))


def storage_order(tensor: Tensor) -> list[int]:
    """The order of axes in which its values lie, which is the fastest to read."""
    strides = strides_of(tensor)
    return sorted(range(len(strides)), key=lambda axis: -strides[axis])


def permuted(tensor: Tensor, axes: Sequence[int]) -> Tensor:
    strides = strides_of(tensor)
    return tensor._replace(
        shape=tuple(tensor.shape[a] for a in axes), strides=tuple(strides[a] for a in axes)
    )


class Numbers:
    """Reads boxes of one tensor, for one thread. `why_unreadable` must have nothing against it."""

    def __init__(self, tensor: Tensor, reads_ahead: bool = True) -> None:
        dtype = numpy_dtype(tensor.dtype)
        if dtype is None or why_unreadable(tensor):
            raise ValueError(f"the values of this tensor cannot be read: {why_unreadable(tensor)}")
        self._tensor, self._dtype = with_storage(tensor), dtype
        self._strides = strides_of(self._tensor)
        self._reads_ahead = reads_ahead
        self._reader: StorageReader | None = None

    def __enter__(self) -> Numbers:
        return self

    def __exit__(self, *_: object) -> None:
        if self._reader is not None:
            self._reader.close()

    def read(self, box: Box) -> NDArray[Any]:
        """A contiguous array of the box's shape."""
        if 0 in box.shape:
            return np.empty(box.shape, self._dtype)
        if self._tensor.layout == "pieces":
            return self._assembled(box, self._tensor.origin)
        start = self._tensor.offset + sum(n * step for n, step in zip(box.corner, self._strides, strict=True))
        values = self._view(start, box.shape)
        values = values if values.flags.c_contiguous else values.copy()
        if self._tensor.storage is not None and self._tensor.storage.big_endian:
            # The halves of a complex number keep their order.
            width = self._dtype.itemsize // (2 if self._dtype.kind == "c" else 1)
            values = values.reshape(-1).view(f"u{width}").byteswap().view(self._dtype).reshape(box.shape)
        return values

    def _view(self, start: int, shape: Shape) -> NDArray[Any]:
        width = self._dtype.itemsize
        span = _span(shape, self._strides) * width
        axis = max(range(len(shape)), key=lambda a: self._strides[a] * (shape[a] > 1), default=0)
        gaps = span - math.prod(shape) * width
        if gaps <= 0 or (span <= MAX_SPAN_BYTES and gaps <= _GAP_BYTES * shape[axis]):
            steps = tuple(step * width for step in self._strides)
            return np.ndarray(shape, self._dtype, self._bytes(start * width, span), 0, steps)
        # Read the parts between the widest gaps one by one.
        stride = self._strides[axis]
        step = 1 if gaps > _GAP_BYTES * shape[axis] else max(MAX_SPAN_BYTES // (stride * width) // 2, 1)
        step = min(step, (shape[axis] + 1) // 2)
        values = np.empty(shape, self._dtype)
        for first in range(0, shape[axis], step):
            part = values[(slice(None),) * axis + (slice(first, first + step),)]
            part[...] = self._view(start + first * stride, part.shape)
        return values

    def _bytes(self, offset: int, length: int) -> NDArray[np.uint8]:
        if self._reader is None:
            tensor = self._tensor
            assert tensor.storage is not None
            reach = (tensor.offset + _span(tensor.shape, self._strides)) * self._dtype.itemsize
            self._reader = StorageReader(tensor.storage, reach if self._reads_ahead else 0)
        return self._reader.read(offset, length)

    def _assembled(self, box: Box, pieces: Sequence[Piece]) -> NDArray[Any]:
        values = np.zeros(box.shape, self._dtype)
        for piece in pieces:
            sides = list(zip(box.corner, box.shape, piece.corner, piece.shape, strict=True))
            spans = [(max(a, b), min(a + m, b + n)) for a, m, b, n in sides]
            if all(low < high for low, high in spans):
                corner = tuple(low - at for (low, _), at in zip(spans, piece.corner, strict=True))
                place = [
                    slice(low - at, high - at) for (low, high), at in zip(spans, box.corner, strict=True)
                ]
                with Numbers(piece.load(), reads_ahead=False) as numbers:
                    values[tuple(place)] = numbers.read(Box(corner, tuple(high - low for low, high in spans)))
        return values


def _span(shape: Shape, strides: Shape) -> int:
    return 1 + sum((n - 1) * step for n, step in zip(shape, strides, strict=True))
