"""Ids that lie end to end in a file."""

from __future__ import annotations

import threading
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ckptcheck.records.errors import cut_short
from ckptcheck.records.source import Source

# Small enough to stay in the processor's cache between the read and the scan.
CHUNK_BYTES = 1 << 20

_buffers = threading.local()


class BinaryChunk(NamedTuple):
    source: Source
    offset: int
    dtype: str
    first: int
    length: int
    # Added to each stored number to give the id.
    shift: int = 0

    def ids(self) -> NDArray[Any]:
        """Valid until the same thread reads its next chunk."""
        if not hasattr(_buffers, "bytes"):
            _buffers.bytes = np.empty(CHUNK_BYTES, np.uint8)
        buffer = _buffers.bytes[: self.length * np.dtype(self.dtype).itemsize]
        with self.source.open() as stream:
            stream.seek(self.offset)
            filled = stream.readinto(buffer)  # type: ignore[attr-defined]
        if filled < len(buffer):
            raise cut_short(self.source, self.offset + len(buffer), self.source.size())
        ids: NDArray[Any] = buffer.view(self.dtype)
        return ids.astype(np.int64) + self.shift if self.shift else ids


def binary_chunks(source: Source, offset: int, dtype: str, total: int, shift: int = 0) -> list[BinaryChunk]:
    width = np.dtype(dtype).itemsize
    if source.size() < offset + total * width:
        raise cut_short(source, offset + total * width, source.size())
    step = CHUNK_BYTES // width
    return [
        BinaryChunk(source, offset + first * width, dtype, first, min(step, total - first), shift)
        for first in range(0, total, step)
    ]
