"""The label columns of JSON records: a class, or a list of tags, by id or by name."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any

from ckptcheck.formats.chats.records import JsonArrayPart, JsonLinesPart, RecordPart, parts_of
from ckptcheck.formats.datasets.field_names import split_in
from ckptcheck.formats.labels.column_names import label_columns
from ckptcheck.formats.labels.folders import split_of
from ckptcheck.formats.labels.rows import at_line, class_id, held, numbered_names
from ckptcheck.formats.vocabularies.labels import listed_labels
from ckptcheck.records.dataset import Field, Shard
from ckptcheck.records.source import Source

SAMPLED_ROWS = 200
# Longer texts are answers, and no names of classes.
MAX_NAME_CHARACTERS = 60


def read(source: Source, named: Collection[str], takes_ids: bool) -> list[Field]:
    """Without `takes_ids`, lines that hold ids are left to the reader of encoded data."""
    parts = parts_of(source, None)
    sample = [values for _, values in islice(_records(parts), SAMPLED_ROWS)]
    is_array = bool(parts) and isinstance(parts[0], JsonArrayPart)
    # One object by itself is a config.
    if not (is_array or sample[1:]):
        return []
    header = list(dict.fromkeys(name for values in sample for name in values))
    kinds = {column: _kind(sample, column) for column in label_columns(header, named)}
    listed = (name for values in sample[:1] for name, value in values.items() if type(value) is list)
    has_other_ids = any(_kind(sample, name) is int for name in listed if name not in kinds)
    if not takes_ids and (has_other_ids or (int in kinds.values() and not is_array)):
        return []
    columns = [column for column, kind in kinds.items() if kind]
    labels: dict[str, list[Any]] = {column: [] for column in columns}
    lines: dict[str, list[int | None]] = {column: [] for column in columns}
    for line, values in _records(parts) if columns else ():
        for column in columns:
            found = _items(values.get(column))
            labels[column] += found
            lines[column] += [line] * len(found)
    return [_field(source, column, labels[column], lines[column], kinds[column] is int) for column in columns]


def _records(parts: Sequence[RecordPart]) -> Iterator[tuple[int | None, dict[str, Any]]]:
    before = 0
    for part in parts:
        last = 0
        for line, values, _ in part.records(lambda _: None):
            last = line or 0
            if values:
                yield line and before + line, values
        before += last if isinstance(part, JsonLinesPart) else 0


def _items(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def _kind(sample: Sequence[dict[str, Any]], column: str) -> type | None:
    """None for scores, spans and prose."""
    items = [item for values in sample for item in _items(values.get(column))]
    if items and all(type(item) is int for item in items):
        return int
    if not items or not all(type(item) is str and len(item) <= MAX_NAME_CHARACTERS for item in items):
        return None
    return str if len(set(items)) < len(items) else None


def _field(source: Source, column: str, labels: list[Any], lines: list[int | None], are_ids: bool) -> Field:
    classes = None
    if are_ids:
        ids = [class_id(str(label)) for label in labels]
    else:
        ids, names = numbered_names(map(str, labels))
        classes = listed_labels(names, source.path)
    split = split_in(source.name) or split_of(source.parent)
    shard = Shard(source.path, split, "int64", held(ids), column, partial(at_line, lines))
    return Field(column, (shard,), "scalars", classes=classes, label_format="csv" if are_ids else "names")
