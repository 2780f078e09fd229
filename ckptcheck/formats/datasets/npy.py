"""A `.npy` array of ids: one stream, or one sequence in each row."""

from __future__ import annotations

import io
import math
from typing import Any, NamedTuple

import numpy as np

from ckptcheck.formats.checkpoints.inline_tensors import column_strides
from ckptcheck.formats.datasets.arrays import tensor_chunks
from ckptcheck.formats.datasets.search import Search
from ckptcheck.records.checkpoint import ByteRange, Shape, Tensor
from ckptcheck.records.dataset import Field, Shard
from ckptcheck.records.errors import broken, cut_short
from ckptcheck.records.source import Source

MAX_HEADER_BYTES = 1 << 14


class Header(NamedTuple):
    shape: Shape
    by_column: bool
    dtype: np.dtype[Any]
    start: int

    @property
    def end(self) -> int:
        return self.start + math.prod(self.shape) * self.dtype.itemsize


def read_header(head: bytes, path: object) -> Header:
    layout, stream = np.lib.format, io.BytesIO(head)
    try:
        is_first_version = layout.read_magic(stream) == (1, 0)
        parse = layout.read_array_header_1_0 if is_first_version else layout.read_array_header_2_0
        shape, by_column, dtype = parse(stream)
        if min(shape, default=0) < 0:
            raise ValueError
    except Exception:  # numpy lets its tokenizer's and parser's errors through.
        raise broken(path, "has no valid .npy header") from None
    return Header(shape, by_column, dtype, stream.tell())


def read(source: Source, search: Search) -> list[Field]:
    header = read_header(source.read(0, MAX_HEADER_BYTES), source)
    shape, by_column, dtype, start = header
    if dtype.kind not in "iu":
        search.pass_over(source, "", dtype.name)
        return []
    if source.size() < header.end:
        raise cut_short(source, header.end, source.size())
    if appended := source.size() - header.end:
        why = "only the first array of a file is read; save each in a file of its own"
        search.log.skip("data", f"the {appended:,} bytes after the first array of {source}", why, source.path)
    storage = ByteRange(source, start, header.end - start, dtype.str.startswith(">"))
    chunks = tensor_chunks(
        source, Tensor(shape, dtype.name, storage, 0, column_strides(shape) if by_column else None)
    )
    shard = Shard(source.path, "", dtype.name, chunks)
    return [Field(source.name, (shard,), "sequences" if len(shape) > 1 else "flat")]
