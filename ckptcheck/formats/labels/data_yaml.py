"""The data YAML of a YOLO data set: its classes, and the images of each split."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from ckptcheck.files.text import head_text, read_document, read_text
from ckptcheck.formats.labels.rows import class_id
from ckptcheck.formats.vocabularies.labels import listed_labels
from ckptcheck.formats.vocabularies.malformed import malformed
from ckptcheck.records.facts.files import Flaw
from ckptcheck.records.source import Source
from ckptcheck.records.vocabulary import Vocabulary
from ckptcheck.records.wording import count

MAX_CLASSES = 1_000_000
SPLITS = ("train", "val", "test")

_CLASS_KEY = re.compile(r"""^["']?(names|nc)["']?\s*:""", re.M)
_REFUSED = "the trainer would refuse the file"


class DataYaml(NamedTuple):
    source: Source
    classes: Vocabulary
    # Each split with a folder of its images, or a file that lists them, as written.
    images: list[tuple[str, str]]
    root: str


def read(source: Source) -> DataYaml | None:
    """None for any other YAML, such as a model's, which has `nc` and no splits."""
    if not source.name.lower().endswith((".yaml", ".yml")):
        return None
    if not _CLASS_KEY.search(head_text(source, 1 << 16) or ""):
        return None
    table = read_document(source)
    if not isinstance(table, dict):
        return None
    images = [(split, path) for split in SPLITS for path in _paths(table.get(split))]
    classes = _classes(table, source.path) if images or "names" in table else None
    return DataYaml(source, classes, images, str(table.get("path") or "")) if classes else None


def label_folders(data: DataYaml, images: str) -> list[Source]:
    """Where the labels of these images are. Empty if they are not found."""
    for home in _homes(data):
        # Roboflow writes ../train/images for a folder beside the file, and trainers allow for that.
        for written in (images, images.removeprefix("../")):
            place = os.path.normpath(os.path.join(home, written))
            folders = _listed_in(Source(place)) if os.path.isfile(place) else [place]
            if found := [labels for folder in folders if os.path.isdir(labels := _labels_of(folder))]:
                return [Source(path) for path in found]
    return []


def _homes(data: DataYaml) -> Iterator[str]:
    folder, root = data.source.parent.path, os.path.expanduser(data.root)
    yield from (os.path.join(folder, root), root, os.path.join("datasets", root))
    # A data set that was copied from another machine keeps that machine's path.
    yield folder


def _listed_in(file: Source) -> list[str]:
    folders = dict.fromkeys(
        os.path.dirname(line.strip()) for line in read_text(file).split("\n") if line.strip()
    )
    return [os.path.normpath(os.path.join(file.parent.path, f)) if f.startswith(".") else f for f in folders]


def _labels_of(images: str) -> str:
    """The last `images` of the path becomes `labels`. Without one, labels lie beside their images."""
    front, found, back = f"{os.sep}{images}{os.sep}".rpartition(f"{os.sep}images{os.sep}")
    return f"{front}{os.sep}labels{os.sep}{back}"[1:-1] if found else images


def _paths(value: Any) -> list[str]:
    values = value if isinstance(value, list) else [value]
    return [path for path in values if isinstance(path, str) and path and "\0" not in path]


def _classes(table: Mapping[str, Any], path: str) -> Vocabulary | None:
    names, stated = table.get("names"), class_id(str(table.get("nc")))
    flaws = []
    if isinstance(names, dict):
        numbered = {class_id(str(key)): name for key, name in names.items()}
        if numbered.keys() == set(range(len(names))):
            names = [numbered[index] for index in range(len(names))]
        else:
            what = f"does not number its {count(len(names), 'name')} from 0 to {len(names) - 1}"
            flaws.append(Flaw(None, what, _REFUSED, "Number the names from 0, and the labels to match"))
            names = list(names.values())
    if not isinstance(names, list):
        if stated is None or not 0 < stated <= MAX_CLASSES:
            return None
        names = [f"LABEL_{index}" for index in range(stated)]
    if stated is not None and stated != len(names):
        what = f"sets nc to {stated} and has {count(len(names), 'name')}"
        flaws.append(Flaw(None, what, _REFUSED, "List every class under names, and leave nc out"))
    classes = listed_labels([str(name) for name in names], path)
    return replace(classes, refused=bool(flaws), remarks=malformed(path, flaws))
