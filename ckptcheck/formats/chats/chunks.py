"""Raw text as chunks of ids, for the same scan as encoded data."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from itertools import chain
from typing import NamedTuple

from ckptcheck.formats.chats.encoding import EncodedRow, RowEncoder, TextSetup
from ckptcheck.formats.chats.raw_files import RawFile
from ckptcheck.formats.chats.records import RawRecord, RecordPart
from ckptcheck.records.dataset import Block, Field, Shard
from ckptcheck.records.raw_text import Layout, RowPlace, TextTally

COLUMN = "input_ids"
# The tokenizer holds some hundred bytes for each token of a batch.
BATCH_TOKENS = 50_000
MAX_BATCH_ROWS = 256


class RawChunk(NamedTuple):
    path: str
    part: RecordPart
    layout: Layout
    setup: TextSetup
    first: None = None

    @property
    def size(self) -> int:
        return self.part.size

    def batches(self, advance: Callable[[int], None]) -> Generator[tuple[list[EncodedRow], int], None, None]:
        """Rows, with the last line that was read for them."""
        records: list[RawRecord] = []
        line, wanted = 0, 1
        with closing(RowEncoder(self.setup, self.layout)) as encoder:
            for record in self.part.records(advance):
                line = record.line or line
                if record.values is not None or record.damage:
                    records.append(record)
                if len(records) >= wanted:
                    rows, records = encoder.encode(records), []
                    fitting = BATCH_TOKENS * len(rows) // (1 + sum(row.length or 0 for row in rows))
                    wanted = min(fitting, 4 * wanted, MAX_BATCH_ROWS) or 1
                    yield rows, line
            yield encoder.encode(records), line

    def blocks(self, columns: Sequence[str], advance: Callable[[int], None]) -> Iterator[Block]:
        import numpy as np

        done = 0
        with closing(self.batches(advance)) as batches:
            for rows, line in batches:
                every = [sequence.ids for row in rows for sequence in row.sequences]
                yield Block(
                    COLUMN,
                    [np.fromiter(chain.from_iterable(every), np.int64)],
                    np.array([sum(len(each.ids) for each in row.sequences) for row in rows], np.int64),
                    np.array([len(ids) for ids in every], np.int64),
                    text=self._tally(rows, done, line),
                )
                done = line

    def _tally(self, rows: Sequence[EncodedRow], lines_before: int, last_line: int) -> TextTally:
        tally = TextTally()
        tally.rows[self.path], tally.lines[self.path] = len(rows), last_line - lines_before
        for number, row in enumerate(rows):
            line = None if row.line is None else row.line - lines_before
            for flaw, remark in row.flaws.items():
                tally.note(flaw, RowPlace(self.path, number, line, remark))
            if row.length is not None:
                tally.lengths[row.length] += 1
            tally.markers.update(row.markers)
            for ids, mask in row.sequences:
                tally.tokens += len(ids)
                tally.trained_tokens += mask.count(1)
        return tally


def chunks_of(file: RawFile, setup: TextSetup) -> list[RawChunk]:
    return [RawChunk(file.source.path, part, file.layout, setup) for part in file.parts]


def field_of(name: str, files: Sequence[RawFile], setup: TextSetup) -> Field:
    return Field(
        name, tuple(Shard(f.source.path, f.split, "int64", chunks_of(f, setup), COLUMN) for f in files)
    )
