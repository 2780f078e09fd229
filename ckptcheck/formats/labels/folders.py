"""A tree of folders, listed once for all the readers of labels."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import NamedTuple

from ckptcheck.formats.datasets.field_names import split_of_folder
from ckptcheck.records.errors import CannotCheck
from ckptcheck.records.source import Source

MAX_DEPTH = 5

_MEDIA = (
    *(".jpg", ".jpeg", ".png", ".bmp", ".gif", ".webp", ".tif", ".tiff", ".ppm", ".pgm"),
    *(".wav", ".flac", ".mp3", ".ogg", ".mp4", ".avi", ".mkv", ".webm"),
)


class Folder(NamedTuple):
    source: Source
    # The names of its files, sorted.
    files: list[str]
    folders: list[Folder]
    # The names of the folders that are left out of `folders`, such as `.ipynb_checkpoints`.
    hidden: list[str]

    def walk(self) -> Iterator[Folder]:
        yield self
        for folder in self.folders:
            yield from folder.walk()

    def ending_in(self, *suffixes: str) -> list[str]:
        return [name for name in self.files if name.lower().endswith(suffixes)]

    @property
    def media(self) -> list[str]:
        return self.ending_in(*_MEDIA)


class TooMuchToSearch(CannotCheck):
    """A search has reached a limit that its caller set."""


class EntryBudget:
    def __init__(self, most: int) -> None:
        self._most, self._seen = most, 0

    def spend(self) -> None:
        self._seen += 1
        if self._seen > self._most:
            raise TooMuchToSearch(f"there are more than {self._most:,} files")


def listed(source: Source, depth: int = MAX_DEPTH, budget: EntryBudget | None = None) -> Folder:
    """Of a local folder. The kind of each entry comes with the listing, so no file is touched."""
    files: list[str] = []
    folders: list[str] = []
    hidden: list[str] = []
    with os.scandir(source.path) as found:
        for entry in found:
            if budget:
                budget.spend()
            if entry.is_dir():
                (hidden if entry.name.startswith((".", "__")) else folders).append(entry.name)
            elif not entry.name.startswith("."):
                files.append(entry.name)
    inner = [listed(source.child(name), depth - 1, budget) for name in sorted(folders) if depth]
    return Folder(source, sorted(files), inner, sorted(hidden))


def nearest_names(folder: Source) -> list[str]:
    """Its own name, and those of the two folders above: `labels/train` and `train/labels` are both usual."""
    return os.path.abspath(folder.path).split(os.sep)[:-4:-1]


def split_of(folder: Source) -> str:
    return next(filter(None, map(split_of_folder, nearest_names(folder)[:2])), "")
