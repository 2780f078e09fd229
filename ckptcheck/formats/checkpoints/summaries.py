"""One pass over a tensor's numbers: what is not finite, the largest value, rows of zeros, the checksum."""

from __future__ import annotations

import math
import zlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ckptcheck.files.zip_archive import Member
from ckptcheck.formats.checkpoints import numbers
from ckptcheck.records.checkpoint import ITEM_BYTES, Tensor, is_contiguous
from ckptcheck.records.values import Summary

MAX_WATCHED_ROWS = 1 << 24
# Weight decay leaves a row that no text reached near 1e-21, which is zero to any layer after it.
MAX_UNTRAINED_VALUE = 1e-16


def is_inexact(dtype: str) -> bool:
    return dtype.startswith(("float", "bfloat", "complex"))


def overflows(value: float, dtype: str) -> bool:
    """Whether a cast to that dtype cannot keep a value of this size."""
    kind = numbers.numpy_dtype(dtype) if is_inexact(dtype) else None
    if kind is None:
        return False
    with np.errstate(all="ignore"):
        return not np.isfinite(
            np.array(value).astype(kind).astype(np.complex128 if kind.kind == "c" else "f8")
        )


def covered_member(tensor: Tensor) -> Member | None:
    """The zip member whose bytes `summarise` sees in order, so that one pass gives its checksum too."""
    member = tensor.storage
    if not isinstance(member, Member) or member.big_endian or not member.crc or tensor.offset:
        return None
    is_all = tensor.elements * ITEM_BYTES.get(tensor.dtype, 0) == member.size
    return member if is_all and is_contiguous(_as_stored(tensor)) else None


def summarise(tensor: Tensor, watch_rows: bool, advance: Callable[[int], None]) -> tuple[Summary, int]:
    """Also gives the CRC-32 of `covered_member`, if there is one."""
    stored, wants_crc = _as_stored(tensor), covered_member(tensor) is not None
    # Importing the library that has bfloat16 takes as long as reading a gigabyte, so its bits are read.
    if tensor.dtype == "bfloat16" and tensor.layout == "dense":
        stored = stored._replace(dtype="uint16")
    watch_rows = watch_rows and len(tensor.shape) == 2 and tensor.shape[0] <= MAX_WATCHED_ROWS
    row_axis = numbers.storage_order(tensor).index(0) if watch_rows else 0
    used = np.zeros(tensor.shape[0] if watch_rows else 0, bool)
    counts, largest, crc = np.zeros(3, np.int64), 0.0, 0
    with numbers.Numbers(stored) as reader:
        for box in numbers.boxes(stored.shape, numbers.BLOCK_ELEMENTS):
            block = reader.read(box)
            flat = block.reshape(-1)
            if wants_crc:
                crc = zlib.crc32(flat.view(np.uint8).data, crc)
            top = _top_magnitude(flat)
            if not math.isfinite(top):
                found, top = _count_slowly(flat)
                counts += found
            largest = max(largest, top)
            if watch_rows:
                used[box.corner[row_axis] :][: box.shape[row_axis]] |= _any_nonzero(
                    block.T if row_axis else block
                )
            advance(block.nbytes)
    nans, plus, minus = counts.tolist()
    return Summary(nans, plus, minus, largest, tuple(np.flatnonzero(~used).tolist())), crc


def untrained_rows(tensor: Tensor, rows: Sequence[int]) -> list[int] | None:
    """Those of these rows that are as good as zero, and only they are read. None where they cannot be."""
    if len(tensor.shape) != 2 or not is_inexact(tensor.dtype) or numbers.why_unreadable(tensor):
        return None
    height, width = tensor.shape
    with numbers.Numbers(tensor, reads_ahead=False) as reader:
        read = ((row, reader.read(numbers.Box((row, 0), (1, width)))) for row in rows if row < height)
        return [row for row, values in read if not _is_nonzero(values).any()]


def _as_stored(tensor: Tensor) -> Tensor:
    return tensor if tensor.strides is None else numbers.permuted(tensor, numbers.storage_order(tensor))


def _floats(values: NDArray[Any]) -> NDArray[Any]:
    """The bits of a bfloat16 are the upper half of a float32."""
    return (values.astype(np.uint32) << 16).view(np.float32) if values.dtype == np.uint16 else values


def _top_magnitude(flat: NDArray[Any]) -> float:
    """Not finite where any value may not be.

    Floats of one sign sort as their bits do, with infinity and NaN last. So two integer maximums find the
    largest of each sign, with no conversion, however slow numpy is at the float type itself.
    """
    if flat.dtype.kind == "c":
        return _top_magnitude(flat.view(flat.real.dtype))
    width = flat.dtype.itemsize
    if width > 8 or (width == 1 and flat.dtype.name not in ("float8_e4m3fn", "float8_e5m2")):
        return math.nan
    sign = 1 << (8 * width - 1)
    bits = max(int(flat.view(f"i{width}").max()), int(flat.view(f"u{width}").max()) & (sign - 1))
    return float(_floats(np.array([bits], f"u{width}").view(flat.dtype))[0])


def _count_slowly(flat: NDArray[Any]) -> tuple[list[int], float]:
    with np.errstate(all="ignore"):
        wide = (flat.view(flat.real.dtype) if flat.dtype.kind == "c" else _floats(flat)).astype(np.float64)
    counts = [int(np.count_nonzero(test(wide))) for test in (np.isnan, np.isposinf, np.isneginf)]
    return counts, float(np.abs(wide).max(where=np.isfinite(wide), initial=0))


def _any_nonzero(rows: NDArray[Any]) -> NDArray[np.bool_]:
    """The first value settles it for nearly every row."""
    found = _is_nonzero(rows[:, 0])
    found[~found] = _is_nonzero(rows[~found]).any(1)
    return found


def _is_nonzero(values: NDArray[Any]) -> NDArray[np.bool_]:
    """NaN is not zero."""
    with np.errstate(all="ignore"):
        is_zero: NDArray[np.bool_] = np.abs(_floats(values)).astype(np.float64) <= MAX_UNTRAINED_VALUE
    return ~is_zero
