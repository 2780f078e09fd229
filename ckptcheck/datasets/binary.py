"""Ids that lie end to end in a file."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ckptcheck.records.checkpoint import Shape
from ckptcheck.records.dataset import Block
from ckptcheck.records.errors import cut_short
from ckptcheck.records.source import Source

CHUNK_BYTES = 32 << 20
CHUNK_ROWS = 1 << 19
# Small enough to stay in the processor's cache between the read and the scan.
PIECE_BYTES = 1 << 19
REMOTE_PIECE_BYTES = 8 << 20

_buffers = threading.local()


class BinaryChunk(NamedTuple):
    """Rows of an array."""

    source: Source
    offset: int
    dtype: str
    first: int
    shape: Shape

    @property
    def size(self) -> int:
        return math.prod(self.shape) * np.dtype(self.dtype).itemsize

    def blocks(self, columns: Sequence[str], advance: Callable[[int], None]) -> Iterator[Block]:
        yield array_block(columns[0], self.shape, pieces(self.source, self.offset, self.size, self.dtype))


def binary_chunks(source: Source, offset: int, dtype: str, shape: Shape) -> list[BinaryChunk]:
    width = np.dtype(dtype).itemsize
    if source.size() < offset + math.prod(shape) * width:
        raise cut_short(source, offset + math.prod(shape) * width, source.size())
    row_bytes = math.prod(shape[1:]) * width
    return [
        BinaryChunk(source, offset + first * row_bytes, dtype, first, part)
        for first, part in row_ranges(shape, width)
    ]


def row_ranges(shape: Shape, width: int) -> Iterator[tuple[int, Shape]]:
    """The first row and the shape of each chunk of an array."""
    if 0 in shape:
        return
    rows, *rest = shape or (1,)
    step = max(CHUNK_BYTES // (math.prod(rest) * width), 1)
    step = min(step, max(CHUNK_ROWS // math.prod(rest[:-1]), 1)) if rest else step
    for first in range(0, rows, step):
        yield first, (min(step, rows - first), *rest)


def array_block(column: str, shape: Shape, ids: Iterator[NDArray[Any]]) -> Block:
    if len(shape) < 2:
        return Block(column, ids)
    lengths = np.broadcast_to(math.prod(shape[1:]), shape[0])
    sequences = np.broadcast_to(shape[-1], math.prod(shape[:-1])) if len(shape) > 2 else None
    return Block(column, ids, lengths, sequences)


def pieces(source: Source, offset: int, size: int, dtype: str) -> Iterator[NDArray[Any]]:
    step = PIECE_BYTES if source.is_local else REMOTE_PIECE_BYTES
    if len(getattr(_buffers, "bytes", ())) != step:
        _buffers.bytes = np.empty(step, np.uint8)
    buffer = _buffers.bytes
    ids = buffer.view(dtype)
    with source.open() as stream:
        stream.seek(offset)
        for done in range(0, size, step):
            if size - done < step:
                buffer = buffer[: size - done]
                ids = buffer.view(dtype)
            if not _fill(stream, buffer):
                raise cut_short(source, offset + size, source.size())
            yield ids


def _fill(stream: BinaryIO, buffer: NDArray[np.uint8]) -> bool:
    filled = 0
    while filled < len(buffer) and (more := stream.readinto(buffer[filled:].data)):  # type: ignore[attr-defined]
        filled += more
    return filled == len(buffer)
