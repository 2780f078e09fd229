"""A `.npz` archive: a zip of `.npy` arrays, each of which is a field."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ckptcheck.files.zip_archive import Member, read_members
from ckptcheck.formats.checkpoints.inline_tensors import column_strides
from ckptcheck.formats.datasets.arrays import tensor_chunks
from ckptcheck.formats.datasets.binary import array_block
from ckptcheck.formats.datasets.npy import MAX_HEADER_BYTES, Header, read_header
from ckptcheck.formats.datasets.search import Search
from ckptcheck.records.checkpoint import Tensor
from ckptcheck.records.dataset import Block, Chunk, Field, Shard
from ckptcheck.records.errors import broken
from ckptcheck.records.source import Source


class MemberChunk(NamedTuple):
    """A whole array, since numpy refuses one whose checksum is wrong."""

    member: Member
    header: Header
    first: int = 0

    @property
    def size(self) -> int:
        return self.member.size

    def blocks(self, columns: Sequence[str], advance: Callable[[int], None]) -> Iterator[Block]:
        yield array_block(columns[0], self.header.shape, self._pieces(advance))

    def _pieces(self, advance: Callable[[int], None]) -> Iterator[NDArray[Any]]:
        checksum, skipped, rest = 0, self.header.start, b""
        for block in self.member.blocks():
            checksum = zlib.crc32(block, checksum)
            data, skipped = rest + block[skipped:], max(skipped - len(block), 0)
            whole = len(data) // self.header.dtype.itemsize
            rest = data[whole * self.header.dtype.itemsize :]
            yield np.frombuffer(data, self.header.dtype, whole)
            advance(len(block))
        if checksum != self.member.crc:
            raise broken(self.member.source, f"is damaged: {self.member.name} does not match its checksum")


def read(source: Source, search: Search) -> list[Field] | None:
    members = {name[:-4]: member for name, member in read_members(source).items() if name.endswith(".npy")}
    fields = []
    for name, member in members.items():
        header = read_header(member.read(0, MAX_HEADER_BYTES), source)
        shape, by_column, dtype, start = header
        if dtype.kind not in "iu":
            search.pass_over(source, name, dtype.name)
            continue
        if header.end != member.size or start % dtype.itemsize:
            raise broken(source, f"is damaged: {member.name} has {member.size} bytes and needs {header.end}")
        chunks: Sequence[Chunk] = [MemberChunk(member, header)] if 0 not in shape else []
        if by_column:
            member.big_endian = dtype.str.startswith(">")
            chunks = tensor_chunks(
                source, Tensor(shape, dtype.name, member, start // dtype.itemsize, column_strides(shape))
            )
        shard = Shard(source.path, "", dtype.name, chunks, name)
        fields.append(Field(name, (shard,), "sequences" if len(shape) > 1 else "flat"))
    return fields if members else None
