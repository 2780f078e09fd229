"""An Arrow stream, as `datasets` saves, or an Arrow file (Feather). A stream has no index of batches."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, BinaryIO, NamedTuple

from ckptcheck.formats.datasets.columns import block_of, fields_of, leaves, reading
from ckptcheck.formats.datasets.search import Search
from ckptcheck.records.dataset import Block, Field
from ckptcheck.records.errors import cut_short
from ckptcheck.records.source import Source

# How much of a batch is worked on at a time.
SLICE_BYTES = 16 << 20


class ArrowChunk(NamedTuple):
    source: Source
    size: int
    first: int = 0

    def blocks(self, columns: Sequence[str], advance: Callable[[int], None]) -> Iterator[Block]:
        with reading(self.source, "Arrow"), self.source.open() as stream:
            schema = open_reader(self.source, stream).schema
            wanted = leaves(schema)
            tops = sorted({schema.names.index(wanted[name].path[0]) for name in columns})
            for part, size in slices(open_reader(self.source, stream, tops)):
                yield from (block_of(name, wanted[name], part) for name in columns)
                advance(size)
        # A stream that is cut between two batches seems to end there.
        if self.source.size() < self.size:
            raise cut_short(self.source, self.size, self.source.size())


def read(source: Source, search: Search) -> list[Field]:
    with reading(source, "Arrow"), source.open() as stream:
        schema = open_reader(source, stream).schema
        return fields_of(source, schema, [ArrowChunk(source, source.size())], search)


def open_reader(source: Source, stream: BinaryIO, columns: list[int] | None = None) -> Any:
    """Not through a map, which would end the process if the file were cut meanwhile."""
    from pyarrow import OSFile, ipc

    stream.seek(0)
    opener = ipc.open_file if source.read(0, 6) == b"ARROW1" else ipc.open_stream
    options = ipc.IpcReadOptions(included_fields=columns, use_threads=False)
    return opener(OSFile(stream.name) if source.is_local else stream, options=options)


def slices(reader: Any) -> Iterator[tuple[Any, int]]:
    is_file = hasattr(reader, "num_record_batches")
    for batch in map(reader.get_batch, range(reader.num_record_batches)) if is_file else reader:
        batch.validate()
        size = batch.get_total_buffer_size()
        step = max(len(batch) * SLICE_BYTES // max(size, SLICE_BYTES), 1)
        for start in range(0, len(batch), step):
            part = batch.slice(start, step)
            yield part, size * len(part) // len(batch)
