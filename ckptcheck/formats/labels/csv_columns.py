"""The label columns of a CSV or TSV file, which hold class ids or class names."""

from __future__ import annotations

import csv
from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from ckptcheck.files.text import text_stream
from ckptcheck.formats.datasets.field_names import split_in
from ckptcheck.formats.labels.column_names import label_columns, names_speakers
from ckptcheck.formats.labels.folders import split_of
from ckptcheck.formats.labels.rows import block_of, class_id, held, is_number, numbered_names
from ckptcheck.formats.vocabularies.labels import listed_labels
from ckptcheck.records.dataset import Block, Field, Place, Shard
from ckptcheck.records.errors import Fault, broken
from ckptcheck.records.source import Source

SUFFIXES = (".csv", ".tsv")
BLOCK_ROWS = 20_000
SAMPLED_ROWS = 200
# A spreadsheet may have a title above its header.
MAX_TITLE_ROWS = 5
MAX_CELL_CHARACTERS = 1 << 28
MAX_NAMES = 50_000


class CsvTable(NamedTuple):
    """A chunk too: a quoted cell may hold line breaks, so the file cannot be entered in the middle."""

    source: Source
    delimiter: str
    header: Sequence[str] = ()
    header_line: int = 0
    first: int = 0

    @property
    def size(self) -> int:
        return self.source.size()

    def records(self) -> Iterator[tuple[int, list[str]]]:
        """Those below the header that are not blank, each with the line on which it starts."""
        csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_CHARACTERS))
        with text_stream(self.source.open(), self.source.read(0, 4), "replace") as text:
            # Tab-separated text is seldom quoted, and has quotation marks of its own.
            reader = csv.reader(text, delimiter=self.delimiter, strict=self.delimiter != "\t")
            line = 1
            try:
                for cells in reader:
                    if line > self.header_line and any(map(str.strip, cells)):
                        yield line, cells
                    line = reader.line_num + 1
            except csv.Error as error:
                damage = f"has a damaged record on line {line}: {error}"
                raise broken(self.source, damage, "Close or double the quotation mark there") from None

    def cell(self, cells: Sequence[str], column: str) -> str:
        """Empty in a row with too many cells, where any of them may be the label."""
        at = self.header.index(column)
        is_shifted = any(map(str.strip, cells[len(self.header) :]))
        return cells[at].strip() if at < len(cells) and not is_shifted else ""

    def blocks(self, columns: Sequence[str], advance: Callable[[int], None]) -> Iterator[Block]:
        records = self.records()
        while rows := [
            [class_id(self.cell(cells, column)) for column in columns]
            for _, cells in islice(records, BLOCK_ROWS)
        ]:
            for number, column in enumerate(columns):
                yield block_of(column, [row[number : number + 1] for row in rows])
            advance(0)

    def locate(self, place: Place, is_null: bool) -> Place:
        line, _ = next(islice(self.records(), place.row, None), (None, None))
        return place._replace(row=None, line=line)


def read(source: Source, named: Collection[str]) -> list[Field]:
    """`named` are columns that the user asked for."""
    table = _table(source, named)
    if table is None:
        return []
    sample = [cells for _, cells in islice(table.records(), SAMPLED_ROWS)]
    split = split_in(source.name) or split_of(source.parent)
    numbered, worded = [], []
    for column in label_columns(table.header, named):
        values = [value for cells in sample if (value := table.cell(cells, column))]
        numbers = [value for value in values if is_number(value)]
        whole = sum(class_id(value) is not None for value in numbers)
        # A column of mostly fractions holds scores.
        if 2 * whole > len(values) or column in named:
            shard = Shard(source.path, split, "int64", [table], column, table.locate)
            numbered.append(Field(column, (shard,), "scalars", label_format="csv"))
        elif 2 * len(numbers) < len(values):
            worded.append(column)
    # Beside ids, names only repeat them.
    for of_speakers in (False, True):
        if not any(names_speakers(field.name) == of_speakers for field in numbered):
            columns = [column for column in worded if names_speakers(column) == of_speakers]
            numbered += [field for column in columns[:1] for field in _names(table, column, split)]
    return numbered


def _table(source: Source, named: Collection[str]) -> CsvTable | None:
    """The delimiter is the one that gives a header with a label column."""
    tables = []
    for delimiter in ",\t;|":
        try:
            for line, cells in islice(CsvTable(source, delimiter).records(), MAX_TITLE_ROWS + 1):
                header = [cell.strip() for cell in cells]
                if label_columns(header, named):
                    tables.append(CsvTable(source, delimiter, header, line))
                    break
        except Fault:
            continue  # With the wrong delimiter, quotation marks are out of place.
    return max(tables, key=lambda table: (-table.header_line, len(table.header)), default=None)


def _names(table: CsvTable, column: str, split: str) -> list[Field]:
    ids, known = numbered_names(table.cell(cells, column) for _, cells in table.records())
    if len(known) > MAX_NAMES:
        return []
    shard = Shard(table.source.path, split, "int64", held(ids), column, table.locate)
    classes = listed_labels(known, table.source.path)
    return [Field(column, (shard,), "scalars", classes=classes, label_format="names")]
