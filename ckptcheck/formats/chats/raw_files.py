"""Recognise files of raw text by their first records."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple

from ckptcheck.files.text import head_text
from ckptcheck.formats.chats.layouts import (
    LAYOUT_COLUMNS,
    IncompleteRow,
    examples_of,
    has_answer,
    layout_of,
)
from ckptcheck.formats.chats.records import RecordPart, parts_of
from ckptcheck.formats.datasets import MAX_FOLDER_DEPTH
from ckptcheck.formats.datasets.field_names import field_role, split_in, split_of_folder
from ckptcheck.records.errors import Fault
from ckptcheck.records.log import Log
from ckptcheck.records.raw_text import Layout, Recipe
from ckptcheck.records.source import Source

FIRST_RECORDS = 200
# What lies beside data, and is none.
_DESCRIPTION = re.compile(r"(?i)(dataset_infos?|dataset_dict|state)\.json|readme.*|licen[cs]e.*|.*\.(md|py)")
_RECORDS = re.compile(r".*\.(jsonl?|ndjson|csv|tsv|parquet|pq|arrow|feather)(\.gz)?")
_MEDIA = re.compile(r"(?i).*\.(png|jpe?g|webp|gif|wav|flac|mp[34])")
# Not `text`, which is also a word in many a vocabulary.
_HEADER_WORD = re.compile(r'(?i)(?:^|[,;\t])[" ]*(prompt|completion|instruction|chosen)[" ]*(?:$|[,;\t])')
TITLE_LINES = 8


class RawFile(NamedTuple):
    source: Source
    split: str
    layout: Layout
    parts: Sequence[RecordPart]
    # What its first rows hold.
    has_chats: bool
    has_answers: bool


def raw_file(source: Source, recipe: Recipe, split: str = "") -> RawFile | None:
    """None for any other file. One that also holds ids is encoded data, and its text is not what is used."""
    columns = [name for layout in recipe.layouts for name in LAYOUT_COLUMNS[layout]]
    parts, first = _opened(source, [*columns, *recipe.columns])
    layouts = Counter(layout_of(values, recipe) for values in first)
    layout = next((layout for layout, _ in layouts.most_common() if layout), None)
    if layout is None or any(_holds_ids(values, layout) for values in first):
        return None
    has_chats = has_answers = False
    for values in first:
        try:
            example = examples_of(values, layout, recipe)[0]
        except IncompleteRow:
            continue
        has_chats |= not isinstance(example.content, str)
        has_answers |= has_answer(example)
    return RawFile(source, split_in(source.name) or split, layout, parts, has_chats, has_answers)


def raw_folder(folder: Source, recipe: Recipe, log: Log) -> list[RawFile]:
    """Its files, if they are all raw text. A damaged `save_to_disk` folder is then logged."""
    found, aside = [], Log()
    for source, split in _data_files(folder, "", MAX_FOLDER_DEPTH, aside):
        if _MEDIA.fullmatch(source.name):
            continue  # Rows that name such files say so.
        may_be_raw = _RECORDS.fullmatch(source.name) and source.is_file()
        file = raw_file(source, recipe, split) if may_be_raw else None
        if file is None:
            return []
        found.append(file)
    if found:
        log.add(*aside.facts)
    return found


def prose_columns(source: Source) -> list[str]:
    """The columns of a file of records that holds sentences or messages, and nothing to take for ids."""
    _, first = _opened(source, None)
    has_prose = bool(first[1:]) and all(any(map(_is_prose, values.values())) for values in first)
    if not has_prose or any(_holds_numbers(name, value) for row in first for name, value in row.items()):
        return []
    return list(first[0])


def near_header(source: Source) -> int | None:
    """The line of a CSV file that names a column of raw text, in a header that does not serve."""
    lines = (head_text(source) or "").split("\n") if source.name.lower().endswith((".csv", ".tsv")) else []
    return next((n for n, line in enumerate(lines[:TITLE_LINES], 1) if _HEADER_WORD.search(line)), None)


def _is_prose(value: Any) -> bool:
    if isinstance(value, list):
        return any(isinstance(each, dict) and any(map(_is_prose, each.values())) for each in value)
    return isinstance(value, str) and sum(map(str.isalpha, value.split(maxsplit=50))) > 2


def _holds_numbers(name: str, value: Any) -> bool:
    if isinstance(value, dict):
        return any(_holds_numbers(*entry) for entry in value.items())
    if isinstance(value, list):
        return any(isinstance(each, int | float | list) for each in value[:1])
    return name.endswith("ids") or (type(value) is int and bool(field_role(name, ())))


def _opened(source: Source, columns: Sequence[str] | None) -> tuple[list[RecordPart], list[dict[str, Any]]]:
    """Its parts, and its first records."""
    try:
        parts = parts_of(source, columns)
        read = islice(parts[0].records(lambda _: None), FIRST_RECORDS) if parts else ()
        return parts, [record.values for record in read if record.values]
    except Fault:
        return [], []  # The readers of encoded data say what the damage is.


def _data_files(folder: Source, split: str, depth: int, log: Log) -> Iterator[tuple[Source, str]]:
    children = [child for child in folder.children() if not child.name.startswith((".", "__"))]
    names = {child.name for child in children}
    split = split_of_folder(folder.name) or split
    if "dataset_dict.json" in names or {"state.json", "dataset_info.json"} <= names:
        from ckptcheck.formats.datasets.saved_folder import listed_files

        yield from listed_files(folder, split, log)
        return
    for child in children:
        if child.is_dir() and depth:
            yield from _data_files(child, split, depth - 1, log)
        elif not _DESCRIPTION.fullmatch(child.name):
            yield child, split


def _holds_ids(values: Mapping[str, Any], layout: Layout) -> bool:
    """Beside plain text, a class label counts too: that is a classifier's data."""
    for name, value in values.items():
        is_list = isinstance(value, list) and bool(value) and type(value[0]) is int
        if (is_list or (layout == "text" and type(value) is int)) and field_role(name, ()):
            return True
    return False
