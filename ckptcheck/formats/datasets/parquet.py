"""A Parquet file. Its row groups are read apart from each other, and only in the columns asked for."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, BinaryIO, NamedTuple

from ckptcheck.formats.datasets.binary import CHUNK_BYTES
from ckptcheck.formats.datasets.columns import block_of, fields_of, leaves, reading
from ckptcheck.formats.datasets.search import Search
from ckptcheck.records.dataset import Block, Field
from ckptcheck.records.source import Source

BATCH_BYTES = 2 << 20
FIRST_BATCH_ROWS = 8
BUFFER_BYTES = 1 << 20
# Each chunk parses the footer again, so a file of many small row groups gets few chunks.
MAX_CHUNKS = 64


class ParquetChunk(NamedTuple):
    source: Source
    groups: range
    first: int
    size: int

    def blocks(self, columns: Sequence[str], advance: Callable[[int], None]) -> Iterator[Block]:
        with reading(self.source, "Parquet"), self.source.open() as stream:
            file = open_file(self.source, stream)
            wanted = leaves(file.schema_arrow)
            tops = list(dict.fromkeys(wanted[name].path[0] for name in columns))
            step = FIRST_BATCH_ROWS
            for number in self.groups:
                group = file.metadata.row_group(number)
                for batch in file.iter_batches(step, [number], tops, use_threads=False):
                    yield from (block_of(name, wanted[name], batch) for name in columns)
                    advance(group.total_byte_size * len(batch) // max(group.num_rows, 1))
                    # The footer counts each column's values, but asking for a damaged count ends the process.
                    fitting = BATCH_BYTES * len(batch) // max(batch.get_total_buffer_size(), 1)
                    step = max(min(fitting, 4 * step), 1)
                    file.reader.set_batch_size(step)


def read(source: Source, search: Search) -> list[Field]:
    with reading(source, "Parquet"), source.open() as stream:
        file = open_file(source, stream)
        return fields_of(source, file.schema_arrow, chunks_of(source, file), search)


def chunks_of(source: Source, file: Any) -> list[ParquetChunk]:
    groups = [file.metadata.row_group(number) for number in range(file.num_row_groups)]
    least = max(CHUNK_BYTES // 8, sum(group.total_byte_size for group in groups) // MAX_CHUNKS)
    chunks, start, first, rows, size = [], 0, 0, 0, 0
    for end, group in enumerate(groups, 1):
        rows, size = rows + group.num_rows, size + group.total_byte_size
        if size >= least or end == len(groups):
            chunks.append(ParquetChunk(source, range(start, end), first, size))
            start, first, size = end, rows, 0
    return chunks


def open_file(source: Source, stream: BinaryIO) -> Any:
    from pyarrow import OSFile, parquet

    data = OSFile(stream.name) if source.is_local else stream
    return parquet.ParquetFile(data, buffer_size=BUFFER_BYTES, pre_buffer=False)
