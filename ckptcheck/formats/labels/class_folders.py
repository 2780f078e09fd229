"""A folder for each class. torchvision and `datasets` number them in the order of their names."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from ckptcheck.formats.datasets.field_names import split_of_folder
from ckptcheck.formats.labels.folders import Folder, split_of
from ckptcheck.formats.labels.rows import held
from ckptcheck.formats.vocabularies.labels import listed_labels
from ckptcheck.records.dataset import Field, Place, Shard

FIELD = "folders"

_PART_OF_DATA = re.compile(
    r"(jpeg)?images?|imgs?|masks|labels|annotations|audio|wavs|clips|training|validation", re.I
)


@dataclass(frozen=True)
class FolderShard(Shard):
    # Folders that are no class, and that torchvision's loader and its kin number all the same.
    hidden: Sequence[str] = ()
    # Those among the classes that hold nothing.
    empty: Sequence[str] = ()


def read(folder: Folder) -> Field | None:
    names = [inner.source.name for inner in folder.folders]
    if any(split_of_folder(name) or _PART_OF_DATA.fullmatch(name) for name in names):
        return None
    sizes = [len(inner.media) for inner in folder.folders]
    # An empty folder still takes a number.
    has_other_files = any(inner.files and not inner.media for inner in folder.folders)
    if sum(map(bool, sizes)) < 2 or has_other_files:
        return None
    path = folder.source.path
    chunks = held(range(len(names)))
    empty = [inner.source.name for inner in folder.folders if not (inner.files or inner.folders)]
    locate = partial(_locate, folder)
    shard = FolderShard(path, split_of(folder.source), "int64", chunks, FIELD, locate, folder.hidden, empty)
    return Field(FIELD, (shard,), "scalars", classes=listed_labels(names, path), label_format="folders")


def _locate(folder: Folder, place: Place, is_null: bool) -> Place:
    return place._replace(path=folder.folders[place.value].source.path, row=None)
