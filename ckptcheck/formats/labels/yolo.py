"""YOLO labels: a text file for each image, with a class and then coordinates on each line."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import NamedTuple

from ckptcheck.files.text import decoded, head_text
from ckptcheck.formats.labels.folders import Folder, nearest_names, split_of
from ckptcheck.formats.labels.rows import block_of, class_id, is_number
from ckptcheck.records.dataset import Block, Field, Place, Shard
from ckptcheck.records.errors import Fault, broken, cause_of, over_limit
from ckptcheck.records.source import Source
from ckptcheck.records.vocabulary import Vocabulary

FIELD = "labels"
CHUNK_FILES = 2000
SAMPLED_FILES = 20
MAX_FILE_BYTES = 64 << 20
# A class and a box. Polygons and key points have more.
MIN_COLUMNS = 5
# What a file counts for in the progress bar, which saves asking for the size of each.
_USUAL_BYTES = 200

_NOT_LABELS = re.compile(
    r"(classes|_?(darknet\.)?labels|readme.*|licen[cs]e|notes|train|val|valid|test)\.txt", re.I
)


class YoloChunk(NamedTuple):
    """A row is a file."""

    folder: Source
    names: Sequence[str]
    first: int

    @property
    def size(self) -> int:
        return _USUAL_BYTES * len(self.names)

    def blocks(self, columns: Sequence[str], advance: Callable[[int], None]) -> Iterator[Block]:
        rows: list[list[int | None]] = []
        damage: Fault | None = None
        for file in map(self.folder.child, self.names):
            try:
                rows.append([value for _, value in _classes(file)])
            except OSError as error:
                rows.append([])
                damage = damage or broken(file, f"could not be read: {cause_of(error)}")
        yield block_of(columns[0], rows)
        if damage:
            raise damage


def label_files(folder: Folder, is_expected: bool = False) -> list[str]:
    """Empty unless the folder holds YOLO labels. `is_expected` says that a data YAML leads here."""
    names = [name for name in folder.ending_in(".txt") if not _NOT_LABELS.fullmatch(name)]
    if is_expected or not names:
        return names
    files = (file for file in map(folder.source.child, names) if file.is_file() and file.size())
    votes = [has_boxes(file) for file in islice(files, SAMPLED_FILES)]
    if "labels" in nearest_names(folder.source)[:2]:
        return names if any(votes) or not votes else []
    return names if 2 * sum(votes) > len(votes) else []


def has_boxes(file: Source) -> bool:
    """Coordinates are shares of the image. That tells them from lines of token ids, and from features."""
    lines = (head_text(file) or "").strip().splitlines()
    for words in (line.split() for line in lines[:3]):
        if len(words) >= MIN_COLUMNS and all(map(is_number, words[:MIN_COLUMNS])):
            box = [float(word.replace(",", ".")) for word in words[1:MIN_COLUMNS]]
            if class_id(words[0]) is not None and any(0 < value < 1 for value in box):
                return True
    return False


def field_of(folder: Source, names: Sequence[str], classes: Vocabulary | None, split: str = "") -> Field:
    starts = range(0, len(names), CHUNK_FILES)
    chunks = [YoloChunk(folder, names[first : first + CHUNK_FILES], first) for first in starts]
    locate = partial(_locate, folder, names)
    shard = Shard(folder.path, split or split_of(folder), "int64", chunks, FIELD, locate)
    return Field(FIELD, (shard,), classes=classes, label_format="yolo")


def _classes(file: Source) -> Iterator[tuple[int, int | None]]:
    """The number of each line that is not blank, and its class if it has one."""
    with file.open() as stream:
        raw = stream.read(1 << 12)
        if len(raw) == 1 << 12:
            raw += stream.read(MAX_FILE_BYTES)
    if len(raw) > MAX_FILE_BYTES:
        raise over_limit(file, "bytes for a file of labels", MAX_FILE_BYTES)
    for number, line in enumerate(decoded(raw, "replace").split("\n"), 1):
        if words := line.split(maxsplit=MIN_COLUMNS - 1):
            yield number, class_id(words[0]) if len(words) == MIN_COLUMNS else None


def _locate(folder: Source, names: Sequence[str], place: Place, is_null: bool) -> Place:
    file = folder.child(names[place.row or 0])
    lines = []
    with suppress(OSError):
        lines = [number for number, value in _classes(file) if (value is None) == is_null]
    return place._replace(path=file.path, row=None, line=next(iter(lines[place.position :]), None))
