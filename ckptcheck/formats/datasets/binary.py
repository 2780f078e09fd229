"""Ids that lie end to end in a file."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from io import BufferedIOBase
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from ckptcheck.records.checkpoint import Shape
from ckptcheck.records.dataset import Block
from ckptcheck.records.errors import cut_short, over_limit
from ckptcheck.records.source import Source

# A small file can declare an array of any size, by repeating or leaving out its values.
MAX_ARRAY_BYTES = 1 << 44
CHUNK_BYTES = 32 << 20
CHUNK_ROWS = 1 << 19
# How much each thread reads at a time: little enough to be checked while it is in the core's cache.
WINDOW_BYTES = 2 << 20
# Each read of a remote file is a request.
REMOTE_WINDOW_BYTES = 4 << 20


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
        for first, part in row_ranges(source, shape, width)
    ]


def row_ranges(source: Source, shape: Shape, width: int) -> Iterator[tuple[int, Shape]]:
    """The first row and the shape of each chunk of an array."""
    if 0 in shape:
        return
    if math.prod(shape) * width > MAX_ARRAY_BYTES:
        raise over_limit(source, "bytes in one array", MAX_ARRAY_BYTES)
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
    """Each is valid until the next is taken. A map would end the process if the file were cut meanwhile."""
    step = WINDOW_BYTES if source.is_local else REMOTE_WINDOW_BYTES
    window = np.empty(min(step, size), np.uint8)
    with source.open() as stream:
        stream.seek(offset)
        for start in range(0, size, step):
            piece = window[: size - start]
            if cast(BufferedIOBase, stream).readinto(piece.data) < len(piece):
                raise cut_short(source, offset + size, source.size())
            yield piece.view(dtype)
