"""Lists with no header and an example on each line: `cat/1.jpg 3`, `a.wav|7|Hello.` or `1.jpg 1.png`."""

from __future__ import annotations

import csv
import os
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import islice
from statistics import median
from typing import NamedTuple

from ckptcheck.files.text import head_text, text_stream
from ckptcheck.formats.datasets.field_names import split_in
from ckptcheck.formats.labels import masks
from ckptcheck.formats.labels.column_names import label_columns
from ckptcheck.formats.labels.folders import split_of
from ckptcheck.formats.labels.rows import ListShard, held, is_number, numbered_names
from ckptcheck.formats.vocabularies import is_likely
from ckptcheck.formats.vocabularies.labels import listed_labels
from ckptcheck.records.dataset import Field, Place
from ckptcheck.records.source import Source

LABEL_FIELD = "label"
SPEAKER_FIELD = "speaker"
SAMPLED_ROWS = 500
# Of the rows, those that must have the usual form.
USUAL_SHARE = 0.8
# More columns of whole numbers than this are boxes, points or features.
MAX_NUMBER_COLUMNS = 2
# Numbers that never repeat and are as large as this are lengths.
LARGE_NUMBER = 2000
MIN_ROWS_OF_NAMES = 10
MAX_TAGGED_CELLS = 4
MAX_LEVELS_UP = 3

_NAME = re.compile(r"\.(txt|lst|list|cleaned|csv|tsv|conll|bio|bmes)$", re.I)
_WHOLE = re.compile(r"-?[0-9]{1,15}")
_WORD = re.compile(r"[^\W\d][\w$&+-]{0,39}")
_PATH = re.compile(r"\S/\S|\.[A-Za-z]\w{1,3}$")
_SOUND = (".wav", ".flac", ".mp3", ".ogg")


class _ListForm(NamedTuple):
    delimiter: str
    width: int
    # The cell that holds the label. -1 is the last, however many there are.
    column: int
    is_numbered: bool


def may_be_list(name: str) -> bool:
    """For a file that nobody named."""
    is_data = split_in(name) or re.search("list|label|manifest", name, re.I)
    return bool(_NAME.search(name) and is_data) and (name.startswith("label") or not is_likely(name))


def read(source: Source) -> Field | None:
    head = head_text(source)
    if not head or head.lstrip().startswith(("{", "[")):
        return None
    for delimiter in "\t|, ":
        rows = [cells for _, cells in islice(_rows(source, delimiter), SAMPLED_ROWS)]
        has_header = bool(rows and rows[0][1:] and label_columns(rows[0]))
        if form := _form(rows[has_header:], delimiter):
            return _field(source, form, has_header, _is_speech(rows[-1], delimiter))
    return None


def read_masks(source: Source, roots: Sequence[str]) -> Field | None:
    """Of a list of pictures, each with its mask. The paths start at one of `roots`, or above the list."""
    pair = re.match(r"\s*\S+\.\w+([\t ,|])\s*(\S+\.png)[ \t]*(\n|$)", head_text(source) or "")
    if pair is None:
        return None
    above = (os.path.join(source.parent.path, *[os.pardir] * up) for up in range(MAX_LEVELS_UP))
    root = next((r for r in (*roots, "", *above) if os.path.isfile(os.path.join(r, pair[2]))), None)
    if root is None:
        return None
    paths = [os.path.normpath(os.path.join(root, cells[-1])) for _, cells in _rows(source, pair[1])]
    first = Source(paths[0])
    if masks.has_colours(first) or not (masks.is_named_for_masks(first.parent) or masks.is_like_mask(first)):
        return None
    folder = os.path.commonpath([os.path.dirname(os.path.abspath(path)) for path in paths])
    names = [os.path.relpath(path, folder) for path in paths]
    return masks.field_of(Source(folder if os.path.isabs(paths[0]) else os.path.relpath(folder)), names)


def _rows(source: Source, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    with text_stream(source.open(), source.read(0, 4), "replace") as text:
        for number, line in enumerate(map(str.strip, text), 1):
            if line:
                yield number, [cell.strip() for cell in _cells(line, delimiter)]


def _cells(line: str, delimiter: str) -> list[str]:
    if delimiter == "," and '"' in line and len(line) < csv.field_size_limit() and "\0" not in line:
        return next(csv.reader([line]))
    return line.split(None if delimiter == " " else delimiter)


def _form(rows: Sequence[list[str]], delimiter: str) -> _ListForm | None:
    if not rows:
        return None
    width, _ = Counter(map(len, rows)).most_common(1)[0]
    usual = [cells for cells in rows if len(cells) == width]
    if width < 2 or len(usual) < USUAL_SHARE * len(rows):
        return None
    columns = list(zip(*usual, strict=True))
    has_paths = any(_mostly(_PATH.search, column) for column in columns)
    numbers = [at for at, column in enumerate(columns) if _mostly(_WHOLE.fullmatch, column)]
    if len(numbers) > MAX_NUMBER_COLUMNS or all(map(is_number, usual[-1])):
        return None
    # A first row of another kind is a header, and it names no label.
    if len(rows[0]) == width and any(_WORD.fullmatch(rows[0][at]) for at in numbers):
        return None
    # Spaces also part the words of a sentence, and those of a path.
    is_spaced = delimiter == " "
    ids = [at for at in numbers if _may_be_ids(columns[at], has_paths) and (has_paths or not is_spaced)]
    if ids:
        return _ListForm(delimiter, width, -1 if is_spaced and ids[-1] == width - 1 else ids[-1], True)
    if len(usual) < MIN_ROWS_OF_NAMES or (is_spaced and width > MAX_TAGGED_CELLS):
        return None
    places = [1] if _is_speech(usual[0], delimiter) else [width - 1] if is_spaced else [width - 1, 0]
    for at in places:
        if _mostly(_WORD.fullmatch, columns[at]) and 2 <= len(set(columns[at])) <= len(usual) / 2:
            return _ListForm(delimiter, width, at, False)
    return None


def _mostly(matches: Callable[[str], object], column: Sequence[str]) -> bool:
    return sum(bool(matches(cell)) for cell in column) >= USUAL_SHARE * len(column)


def _may_be_ids(column: Sequence[str], has_paths: bool) -> bool:
    """Beside text, numbers that never repeat count the rows."""
    numbers = [int(cell) for cell in column if _WHOLE.fullmatch(cell)]
    repeats = len(set(numbers)) < USUAL_SHARE * len(numbers)
    return repeats or (has_paths and median(numbers) < LARGE_NUMBER)


def _is_speech(cells: Sequence[str], delimiter: str) -> bool:
    """A recording, its words and its speaker."""
    return delimiter == "|" and len(cells) > 2 and cells[0].lower().endswith(_SOUND)


def _field(source: Source, form: _ListForm, has_header: bool, is_speech: bool) -> Field:
    lines, labels, long_lines = [], [], {}
    for line, cells in islice(_rows(source, form.delimiter), has_header, None):
        lines.append(line)
        labels.append(cells[form.column] if form.column < len(cells) and cells[1:] else "")
        if len(cells) > form.width and form.column > 0:
            long_lines[line] = f"{len(cells)} cells, where most lines have {form.width}"
    classes = None
    if form.is_numbered:
        ids = [int(label) if _WHOLE.fullmatch(label) else None for label in labels]
    else:
        # A line of another form is a comment, or the start of a document.
        kept = [at for at, label in enumerate(labels) if label and lines[at] not in long_lines]
        lines = [lines[at] for at in kept]
        ids, names = numbered_names(labels[at] for at in kept)
        classes = listed_labels(names, source.path)
    name = SPEAKER_FIELD if is_speech else LABEL_FIELD
    split = split_in(source.name) or split_of(source.parent)
    locate = partial(_locate, lines, long_lines)
    shard = ListShard(source.path, split, "int64", held(ids), name, locate, form.delimiter, long_lines.keys())
    return Field(name, (shard,), "scalars", classes=classes, label_format="names" if classes else "csv")


def _locate(lines: Sequence[int], remarks: Mapping[int, str], place: Place, is_null: bool) -> Place:
    line = lines[place.row or 0]
    return place._replace(row=None, line=line, spot=remarks.get(line, ""))
