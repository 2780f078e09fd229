"""A tree of folders, listed once for all the readers of labels."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import NamedTuple

from ckptcheck.formats.datasets.field_names import split_of_folder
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

    def walk(self) -> Iterator[Folder]:
        yield self
        for folder in self.folders:
            yield from folder.walk()

    def ending_in(self, *suffixes: str) -> list[str]:
        return [name for name in self.files if name.lower().endswith(suffixes)]

    @property
    def media(self) -> list[str]:
        return self.ending_in(*_MEDIA)


def listed(source: Source, depth: int = MAX_DEPTH) -> Folder:
    """Of a local folder. The kind of each entry comes with the listing, so no file is touched."""
    with os.scandir(source.path) as found:
        entries = sorted((entry.name, entry.is_dir()) for entry in found if not entry.name.startswith("."))
    inner = [name for name, is_folder in entries if is_folder and depth and not name.startswith("__")]
    return Folder(
        source,
        [name for name, is_folder in entries if not is_folder],
        [listed(source.child(name), depth - 1) for name in inner],
    )


def nearest_names(folder: Source) -> list[str]:
    """Its own name, and those of the two folders above: `labels/train` and `train/labels` are both usual."""
    return os.path.abspath(folder.path).split(os.sep)[:-4:-1]


def split_of(folder: Source) -> str:
    return next(filter(None, map(split_of_folder, nearest_names(folder)[:2])), "")
