"""The records of a file of raw text: JSON Lines, a JSON array, CSV, Parquet or Arrow."""

from __future__ import annotations

import csv
import json
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol

from ckptcheck.files.text import text_in
from ckptcheck.formats.datasets.lines import MAX_LINE_BYTES, Span, head_of, spans
from ckptcheck.records.errors import over_limit
from ckptcheck.records.source import Source

TABLE_BATCH_ROWS = 128
_DELIMITERS = ",\t;|"
_SPACE = re.compile(r"[ \t\n]*")
_ARRAY = re.compile(r"\s*\[\s*\{")
_OBJECT_ON_A_LINE = re.compile(r'^[ \t]*\{[ \t]*"', re.MULTILINE)

Advance = Callable[[int], None]


class RawRecord(NamedTuple):
    # Where it starts, counted from the start of its part.
    line: int | None
    # None for a blank line, and where there is `damage`.
    values: dict[str, Any] | None
    damage: str = ""


class RecordPart(Protocol):
    """A part of a file that can be read on its own. It pickles."""

    @property
    def size(self) -> int: ...

    def records(self, advance: Advance) -> Iterator[RawRecord]: ...


class JsonLinesPart(NamedTuple):
    span: Span

    @property
    def size(self) -> int:
        return self.span.end - self.span.start

    def records(self, advance: Advance) -> Iterator[RawRecord]:
        lines = (line for batch in self.span.batches(advance) for line in batch)
        for number, line in enumerate(lines, 1):
            try:
                yield _record(number, json.loads(line)) if line.strip() else RawRecord(number, None)
            except (ValueError, RecursionError) as error:
                yield RawRecord(number, None, _cause(error))


class JsonArrayPart(NamedTuple):
    """One array, read a record at a time. Nothing can be read past damage."""

    span: Span

    @property
    def size(self) -> int:
        return self.span.end

    def records(self, advance: Advance) -> Iterator[RawRecord]:
        text = _JsonText(self.span, advance)
        try:
            mark = text.mark("[")
            while mark != "]":
                text.skip_space()
                # In an array that is all on one line, only the row tells where something is.
                yield _record(text.line if text.line > 1 else None, text.value())
                mark = text.mark(",]")
            if text.skip_space():
                raise ValueError("more follows the end of the array")
        except (ValueError, RecursionError) as error:
            yield RawRecord(text.line, None, f"{_cause(error)}; the rest was not read")


class _JsonText:
    """A window on a long text, with the line that it has reached."""

    def __init__(self, span: Span, advance: Advance) -> None:
        self._source, self._pieces = span.source, span.pieces(advance)
        self._text, self._at = "", 0
        self._decode = json.JSONDecoder().raw_decode
        self.line = 1

    def skip_space(self) -> bool:
        """Whether anything follows."""
        while True:
            space = _SPACE.match(self._text, self._at)
            assert space
            self._move(space.end())
            if self._at < len(self._text):
                return True
            if not self._read_more():
                return False

    def mark(self, expected: str) -> str:
        if not self.skip_space():
            raise ValueError("the array is never closed")
        found = self._text[self._at]
        if found not in expected:
            raise ValueError("a comma is missing")
        self._at += 1
        return found

    def value(self) -> Any:
        while True:
            try:
                value, end = self._decode(self._text, self._at)
            except json.JSONDecodeError as error:
                # A string that is never closed is blamed on its start, and all else on where the text ends.
                may_go_on = error.msg.startswith("Unterminated") or len(self._text) - error.pos < 16
                if not (may_go_on and self._read_more()):
                    self._move(error.pos)
                    raise
            else:
                self._move(end)
                return value

    def _move(self, to: int) -> None:
        self.line += self._text.count("\n", self._at, to)
        self._at = to

    def _read_more(self) -> bool:
        """At least as much again, so that a long record is parsed only a few times."""
        rest, more = self._text[self._at :], ""
        if len(rest) > MAX_LINE_BYTES:
            raise over_limit(self._source, "bytes in a record", MAX_LINE_BYTES)
        while len(more) <= len(rest) and (piece := next(self._pieces, "")):
            more += piece
        if more:
            self._text, self._at = rest + more, 0
        return bool(more)


class CsvPart(NamedTuple):
    """A cell may hold line breaks, so the file cannot be entered in the middle."""

    span: Span
    delimiter: str

    @property
    def size(self) -> int:
        return self.span.end

    def records(self, advance: Advance) -> Iterator[RawRecord]:
        csv.field_size_limit(MAX_LINE_BYTES)
        lines = (f"{line}\n" for batch in self.span.batches(advance) for line in batch)
        reader = csv.reader(lines, delimiter=self.delimiter, strict=True)
        header: list[str] = []
        line = 1
        try:
            for cells in reader:
                if not any(map(str.strip, cells)):
                    yield RawRecord(line, None)
                elif not header:
                    header = [cell.strip() for cell in cells]
                elif len(cells) < len(header) or any(cells[len(header) :]):
                    yield RawRecord(line, None, f"it has {len(cells)} cells, and the header {len(header)}")
                else:
                    yield RawRecord(line, dict(zip(header, cells, strict=False)))
                line = reader.line_num + 1
        except csv.Error as error:
            yield RawRecord(line, None, f"{error}; the rest was not read")


class TablePart(NamedTuple):
    """An Arrow file, or some row groups of a Parquet file."""

    source: Source
    size: int
    groups: range | None = None

    def records(self, advance: Advance) -> Iterator[RawRecord]:
        from ckptcheck.formats.datasets.columns import reading

        with (
            reading(self.source, "Arrow" if self.groups is None else "Parquet"),
            self.source.open() as stream,
        ):
            for batch in self._batches(stream):
                for start in range(0, len(batch), TABLE_BATCH_ROWS):
                    rows = batch.slice(start, TABLE_BATCH_ROWS).to_pylist()
                    yield from (RawRecord(None, values) for values in rows)
                advance(batch.nbytes)

    def _batches(self, stream: Any) -> Iterator[Any]:
        from ckptcheck.formats.datasets import arrow, parquet

        if self.groups is None:
            yield from (batch for batch, _ in arrow.slices(arrow.open_reader(self.source, stream)))
        else:
            file = parquet.open_file(self.source, stream)
            yield from file.iter_batches(TABLE_BATCH_ROWS, list(self.groups), use_threads=False)


def parts_of(source: Source, columns: Sequence[str] | None) -> list[RecordPart]:
    """Empty unless it is a file of records, and its start names one of the columns. None is any."""
    names = r"[\w ]+" if columns is None else "|".join(map(re.escape, columns))
    is_wanted = re.compile(names).fullmatch
    head = head_of(source)
    if head.startswith((b"PAR1", b"ARROW1", b"\xff\xff\xff\xff")) and not source.name.endswith(".bin"):
        return _table_parts(source, head.startswith(b"PAR1"), is_wanted)
    text = text_in(head) or ""
    all_of_it = Span(source, 0, source.size(), head[:4], is_part=False)
    if re.search(rf'"({names})"\s*:\s*["\[]', text):
        if _ARRAY.match(text):
            return [JsonArrayPart(all_of_it)]
        if _OBJECT_ON_A_LINE.search(text):
            return [JsonLinesPart(span) for span in spans(source)]
    header = text.lstrip().partition("\n")[0]
    delimiter = max(_DELIMITERS, key=header.count)
    # A list of words may start with "text" too.
    is_named = source.name.lower().endswith((".csv", ".csv.gz"))
    is_table = is_named or (delimiter in header and columns is not None)
    if is_table and any(is_wanted(cell.strip(' "')) for cell in header.split(delimiter)):
        return [CsvPart(all_of_it, delimiter)]
    return []


def _table_parts(source: Source, is_parquet: bool, is_wanted: Callable[[str], object]) -> list[RecordPart]:
    from ckptcheck.formats.datasets import arrow, parquet
    from ckptcheck.formats.datasets.columns import reading

    with reading(source, "Parquet" if is_parquet else "Arrow"), source.open() as stream:
        if not is_parquet:
            names = arrow.open_reader(source, stream).schema.names
            return [TablePart(source, source.size())] if any(map(is_wanted, names)) else []
        file = parquet.open_file(source, stream)
        if not any(map(is_wanted, file.schema_arrow.names)):
            return []
        return [TablePart(source, chunk.size, chunk.groups) for chunk in parquet.chunks_of(source, file)]


def _record(line: int | None, value: Any) -> RawRecord:
    return (
        RawRecord(line, value) if isinstance(value, dict) else RawRecord(line, None, "it is no JSON object")
    )


def _cause(error: Exception) -> str:
    if isinstance(error, RecursionError):
        return "it is nested too deeply"
    if isinstance(error, json.JSONDecodeError):
        return f"no valid JSON: {error.msg.removesuffix(' at').removesuffix(' starting').lower()}"
    return str(error)
