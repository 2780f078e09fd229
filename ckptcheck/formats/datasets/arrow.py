"""An Arrow stream, as `datasets` saves, or an Arrow file (Feather). A stream has no index of batches."""

from __future__ import annotations

import mmap
from collections.abc import Callable, Iterator, Sequence
from typing import Any, BinaryIO, NamedTuple

from ckptcheck.formats.datasets.columns import block_of, fields_of, leaves, reading
from ckptcheck.formats.datasets.search import Search
from ckptcheck.records.dataset import Block, Field
from ckptcheck.records.source import Source

# How much of the file stays mapped in before its pages are given back.
RESIDENT_BYTES = 16 << 20


class ArrowChunk(NamedTuple):
    source: Source
    size: int
    first: int = 0

    def blocks(self, columns: Sequence[str], advance: Callable[[int], None]) -> Iterator[Block]:
        import pyarrow

        with reading(self.source, "Arrow"), self.source.open() as stream:
            # Through a map, the pages of the other columns are never read.
            mapped = mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) if self.source.is_local else None
            reader = _reader(stream, pyarrow.BufferReader(pyarrow.py_buffer(mapped)) if mapped else stream)
            wanted, resident = leaves(reader.schema), 0
            for part, size in _slices(reader):
                yield from (block_of(name, wanted[name], part) for name in columns)
                advance(size)
                resident += size
                if mapped and resident > RESIDENT_BYTES and hasattr(mmap, "MADV_DONTNEED"):
                    mapped.madvise(mmap.MADV_DONTNEED)
                    resident = 0


def read(source: Source, search: Search) -> list[Field]:
    with reading(source, "Arrow"), source.open() as stream:
        schema = _reader(stream, stream).schema
        return fields_of(source, schema, [ArrowChunk(source, source.size())], search)


def _reader(stream: BinaryIO, data: Any) -> Any:
    from pyarrow import ipc

    is_file = stream.read(6) == b"ARROW1"
    stream.seek(0)
    return ipc.open_file(data) if is_file else ipc.open_stream(data)


def _slices(reader: Any) -> Iterator[tuple[Any, int]]:
    is_file = hasattr(reader, "num_record_batches")
    for batch in map(reader.get_batch, range(reader.num_record_batches)) if is_file else reader:
        size = batch.get_total_buffer_size()
        step = max(len(batch) * RESIDENT_BYTES // max(size, RESIDENT_BYTES), 1)
        for start in range(0, len(batch), step):
            part = batch.slice(start, step)
            yield part, size * len(part) // len(batch)
