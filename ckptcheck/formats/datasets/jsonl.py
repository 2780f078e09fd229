"""JSON Lines, gzipped or not: an object on each line, whose keys are the columns, or a bare list of ids."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from ckptcheck.files.text import decoded
from ckptcheck.formats.datasets.lines import Span, head_of, spans
from ckptcheck.formats.datasets.search import Search
from ckptcheck.records.dataset import Block, Field, Shard
from ckptcheck.records.errors import broken
from ckptcheck.records.source import Source

MAX_KEY_DEPTH = 3

_NAME = re.compile(r"\.(jsonl|ndjson)(\.gz)?$")
_TWO_RECORDS = re.compile(r'\s*(\{[ \t]*"|\[[ \t]*-?\d)[^\r\n]*[}\]][ \t]*[\r\n]\s*[{\[]')
# Or one that is too long to see the end of.
_ONE_RECORD = re.compile(r'\s*(\{[ \t]*"[^\r\n]{0,200}?"[ \t]*:[ \t]*)?\[[ \t]*-?\d[^\r\n]*(?:[\r\n]\s*)?$')
_ARRAY_OF_RECORDS = re.compile(r'\s*\[\s*\{[^{}]*":\s*[\[\s]+-?\d+\s*[,\]]')


class JsonChunk(NamedTuple):
    span: Span
    # The columns that the file's first lines have.
    known: frozenset[str]
    first: None = None

    @property
    def size(self) -> int:
        return self.span.end - self.span.start

    def blocks(self, columns: Sequence[str], advance: Callable[[int], None]) -> Iterator[Block]:
        from ckptcheck.formats.datasets.nested import block_of, kind_of

        done, damaged = 0, None
        for lines in self.span.batches(advance):
            rows = []
            for number, line in enumerate(lines, done + 1):
                if line.strip():
                    row = _parsed(line)
                    damaged = damaged or (number if row is None else None)
                    rows.append(dict.fromkeys(columns, ()) if row is None else row)
            done += len(lines)
            for column in columns:
                yield block_of(column, [row.get(column) for row in rows])
            late = (
                name for row in rows for name in row.keys() - self.known if kind_of(row[name])[0] == "int"
            )
            yield from (Block(name, ()) for name in sorted(set(late)))
        if damaged:
            damage = f"has no valid JSON record on line {self.span.lines_before() + damaged}"
            raise broken(self.span.source, damage, "Write the file again, or delete that line")


def read(source: Source, search: Search) -> list[Field] | None:
    text = decoded(head_of(source), "replace")
    if _ARRAY_OF_RECORDS.match(text):
        search.log.skip(
            "data",
            source.path,
            "one JSON array cannot be read in parts; save it with a record on each line",
            source.path,
        )
        return []
    if not _NAME.search(source.name) and not _has_records(text, search.is_guess):
        return None
    from ckptcheck.formats.datasets.nested import kind_of

    parts = spans(source)
    rows = [row for line in next(parts[0].batches(), []) if (row := _parsed(line)) is not None]
    if not rows:
        raise broken(source, "does not start with a JSON record on a line of its own")
    votes: dict[str, Counter[tuple[str, int]]] = {}
    for name, value in (entry for row in rows for entry in row.items()):
        if (kind := kind_of(value))[0]:
            votes.setdefault(name, Counter())[kind] += 1
    # A stray value is a fault in a column of ids, and no reason to leave the column out.
    kinds = {name: counted.most_common(1)[0][0] for name, counted in votes.items()}
    if not any(name in search.named for name in (source.name, source.path)) and "" not in kinds:
        kinds |= {name: ("int", 1) for name in search.named if name not in kinds and _occurs(name, parts)}
    chunks = [JsonChunk(part, frozenset(kinds)) for part in parts]
    fields = []
    for name, (kind_name, depth) in kinds.items():
        if kind_name == "int":
            shard = Shard(source.path, "", "int64", chunks, name)
            fields.append(Field(name or source.name, (shard,), "sequences" if depth else "scalars"))
        else:
            search.pass_over(source, name, "text" if kind_name == "str" else kind_name)
    return fields


def _has_records(text: str, is_guess: bool) -> bool:
    """A vocabulary or a config on one line is JSON too, but has no second record."""
    if _TWO_RECORDS.match(text):
        return True
    return not is_guess and bool(_ONE_RECORD.match(text))


def _occurs(column: str, parts: Sequence[Span]) -> bool:
    key = json.dumps(column.rpartition(".")[2], ensure_ascii=False)
    lines = (line for part in parts for batch in part.batches() for line in batch if key in line)
    return any(column in (_parsed(line) or ()) for line in lines)


def _parsed(line: str) -> dict[str, Any] | None:
    try:
        record = json.loads(line)
    except (ValueError, RecursionError):
        return None
    if type(record) is not dict:
        return {"": record} if type(record) is list else None
    for _ in range(MAX_KEY_DEPTH):
        inner = [name for name, value in record.items() if type(value) is dict]
        if not inner:
            break
        for name in inner:
            record |= {f"{name}.{key}": value for key, value in record.pop(name).items()}
    return record
