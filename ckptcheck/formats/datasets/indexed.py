"""An `.idx` file and the `.bin` that it indexes. All numbers are little-endian.

mmap: `MMIDIDX\\0\\0`, u64 version, u8 dtype, u64 N, i32 lengths[N], i64 byte offsets[N].
Megatron: the same with u64 D after N, and i64 document marks[D] and perhaps i8 modes[N] at the end.
lazy: `TNTIDX\\0\\0`, u64 version, dtype, item size, N and S, i64 dimension offsets[N+1], i64 item
offsets[N+1], i64 lengths[S]. Its `.bin` holds each id plus one.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ckptcheck.formats.checkpoints.bad_downloads import refuse_failed_download
from ckptcheck.formats.datasets.binary import CHUNK_BYTES, CHUNK_ROWS, pieces
from ckptcheck.records.dataset import Block, Shard
from ckptcheck.records.errors import broken, cut_short
from ckptcheck.records.source import Source

_MMAP = struct.Struct("<9sQBQ")
_LAZY = struct.Struct("<8sQQQQQ")
DTYPES = {1: "<u1", 2: "<i1", 3: "<i2", 4: "<i4", 5: "<i8", 8: "<u2", 9: "<u4", 10: "<u8"}
_AGAIN = "Copy or binarize the data again"


class Index(NamedTuple):
    source: Source
    data: Source
    layout: str
    dtype: str
    rows: int
    # Where its table of lengths starts; for the lazy layout, that of item offsets.
    table: int

    def lengths(self, first: int, rows: int) -> NDArray[Any]:
        if self.layout == "lazy":
            return np.diff(self._numbers(self.table + 8 * first, "<i8", rows + 1))
        return self._numbers(self.table + 4 * first, "<i4", rows)

    def offset(self, row: int) -> int:
        """The byte of the `.bin` at which a row starts, or for the row after the last, where it ends."""
        width = np.dtype(self.dtype).itemsize
        if self.layout == "lazy":
            return int(self._numbers(self.table + 8 * row, "<i8", 1)[0]) * width
        if row == self.rows:
            return self.offset(row - 1) + int(self.lengths(row - 1, 1)[0]) * width if row else 0
        return int(self._numbers(self.table + 4 * self.rows + 8 * row, "<i8", 1)[0])

    def _numbers(self, offset: int, dtype: str, number: int) -> NDArray[Any]:
        size = number * np.dtype(dtype).itemsize
        raw = self.source.read(offset, size)
        if len(raw) < size:
            raise cut_short(self.source, offset + size, self.source.size())
        return np.frombuffer(raw, dtype)


class IndexedChunk(NamedTuple):
    table: Index
    first: int
    rows: int
    # Only an estimate: the offsets are not read until the chunk is.
    size: int
    # Added to each stored number to give the id.
    shift: int

    def blocks(self, columns: Sequence[str], advance: Callable[[int], None]) -> Iterator[Block]:
        index = self.table
        lengths = index.lengths(self.first, self.rows)
        start, end = index.offset(self.first), index.offset(self.first + self.rows)
        size = int(lengths.sum(dtype=np.int64)) * np.dtype(index.dtype).itemsize
        if lengths.min() < 0 or start < 0 or start + size != end:
            raise broken(index.source, "is damaged: its lengths and its offsets disagree", _AGAIN)
        ids = pieces(index.data, start, size, index.dtype)
        yield Block(
            "", (piece.astype(np.int64) + self.shift for piece in ids) if self.shift else ids, lengths
        )


def read_index(source: Source) -> Index:
    data = source.parent.child(source.name.removesuffix(".idx") + ".bin")
    refuse_failed_download(source)
    if not data.is_file():
        raise broken(source, f"has no {data.name} beside it", _AGAIN)
    head, size = source.read(0, _LAZY.size), source.size()
    if head.startswith(b"MMIDIDX\0\0") and len(head) >= _MMAP.size:
        _, version, code, rows = _MMAP.unpack_from(head)
        layout, table, needed = "mmap", _MMAP.size, _MMAP.size + 12 * rows
        if size > needed:
            marks = int.from_bytes(head[table : table + 8], "little")
            layout, table, needed = "megatron", table + 8, needed + 8 + 8 * marks
    elif head.startswith(b"TNTIDX\0\0") and len(head) == _LAZY.size:
        _, version, code, _, rows, sizes = _LAZY.unpack(head)
        layout, table, needed = "lazy", _LAZY.size + 8 * (rows + 1), _LAZY.size + 8 * (2 * rows + 2 + sizes)
    else:
        raise broken(source, "does not start as an index of fairseq or Megatron does")
    if version != 1 or code not in DTYPES:
        raise broken(source, f"has version {version} and dtype code {code}, which is no index of ids")
    if size < needed:
        raise cut_short(source, needed, size)
    return Index(source, data, layout, DTYPES[code], rows, table)


def read_shard(index: Index, split: str, shift: int = 0) -> Shard:
    data, size, needed = index.data, index.data.size(), index.offset(index.rows)
    if size != needed and size:
        refuse_failed_download(data)
    if size < needed:
        raise cut_short(data, needed, size)
    if size > needed:
        damage = f"has {size} bytes, but {index.source.name} describes {needed}: they are from different runs"
        raise broken(data, damage, "Binarize the data again")
    step = min(max(index.rows * CHUNK_BYTES // max(size, 1), 1), CHUNK_ROWS)
    shift -= index.layout == "lazy"
    chunks = [
        IndexedChunk(index, first, rows := min(step, index.rows - first), size * rows // index.rows, shift)
        for first in range(0, index.rows, step)
    ]
    return Shard(data.path, split, np.dtype(index.dtype).name, chunks)
