"""Fingerprints of a tensor's numbers, which say where to look for its partner. They never prove a match.

Each is taken after rounding to a `precision`, so that a tensor and its cast to that dtype have the same one.
"""

from __future__ import annotations

import math
import zlib
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ckptcheck.formats.checkpoints import numbers
from ckptcheck.formats.checkpoints.equality import Advance, is_float, rounded
from ckptcheck.records.checkpoint import Tensor
from ckptcheck.records.sameness import Cut

HEAD_ELEMENTS = 16


class Digest(NamedTuple):
    in_order: int
    in_any_order: int
    is_constant: bool


def head(tensor: Tensor) -> NDArray[Any]:
    """Its first few values, whatever its shape."""
    found = []
    with numbers.Numbers(tensor, reads_ahead=False) as reader:
        for box in numbers.boxes(tensor.shape, HEAD_ELEMENTS):
            found.append(reader.read(box).reshape(-1))
            if sum(map(len, found)) >= HEAD_ELEMENTS:
                break
    return np.concatenate(found)[:HEAD_ELEMENTS] if found else np.empty(0)


def bits(values: NDArray[Any], precision: str) -> NDArray[Any]:
    """One unsigned integer for each value."""
    if values.dtype.kind == "c":
        return values.astype(np.complex64).view(np.uint64)
    if not is_float(values):
        return values.astype(np.uint64)
    dtype = numbers.numpy_dtype(precision)
    assert dtype is not None
    return rounded(values, dtype).view(f"u{dtype.itemsize}")


def digest(tensor: Tensor, precision: str, advance: Advance) -> Digest:
    crc, total, extremes = 0, 0, set()
    for block in numbers.blocks(tensor):
        plain = bits(block, precision)
        crc = zlib.crc32(plain.data, crc)
        total += int(_mixed(plain.astype(np.uint64)).sum())
        extremes |= {int(plain.min()), int(plain.max())}
        advance(block.nbytes)
    return Digest(crc, total % 2**64, len(extremes) < 2)


def has_two_values(tensor: Tensor) -> bool:
    """At most two, as a mask has."""
    seen: set[int] = set()
    for block in numbers.blocks(tensor):
        seen.update(np.unique(bits(block, "float32"))[:3].tolist())
        if len(seen) > 2:
            return False
    return True


def line_hashes(tensor: Tensor, cuts: Sequence[Cut], precision: str, advance: Advance) -> list[NDArray[Any]]:
    """For each cut, a hash of each line: the sum of its values' bits, weighted by their places in it."""
    sums = [np.full((cut.lines // cut.shape[cut.axis], cut.shape[cut.axis]), cut.width, "u8") for cut in cuts]
    with numbers.Numbers(tensor) as reader:
        for box in numbers.boxes(tensor.shape, numbers.BLOCK_ELEMENTS):
            block = reader.read(box)
            wide = bits(block, precision).astype(np.uint64, copy=False)
            for cut, total in zip(cuts, sums, strict=True):
                _add_block(total, cut, box, wide)
            advance(block.nbytes)
    return [total.reshape(-1) for total in sums]


def _add_block(total: NDArray[Any], cut: Cut, box: numbers.Box, block: NDArray[Any]) -> None:
    start = 0
    for axis in range(cut.is_stacked, len(cut.shape)):
        if axis != cut.axis:
            start = start * cut.shape[axis] + box.corner[axis]
    sheet, sheets = (box.corner[0], box.shape[0]) if cut.is_stacked else (0, 1)
    before, lines = math.prod(box.shape[cut.is_stacked : cut.axis]), box.shape[cut.axis]
    values = block.reshape(sheets, before, lines, -1)
    weights = _weights()[start % numbers.BLOCK_ELEMENTS :][: before * values.shape[3]].reshape(before, -1)
    place = total[sheet : sheet + sheets, box.corner[cut.axis] :][:, :lines]
    place += np.einsum("sbla,ba->sl", values, weights)


@cache
def _weights() -> NDArray[np.uint64]:
    """Twice over, so that a block may start anywhere in the first half."""
    return np.tile(_mixed(np.arange(1, numbers.BLOCK_ELEMENTS + 1, dtype=np.uint64)) | np.uint64(1), 2)


def _mixed(values: NDArray[np.uint64]) -> NDArray[np.uint64]:
    for factor in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9):
        values *= np.uint64(factor)
        values ^= values >> np.uint64(31)
    return values
