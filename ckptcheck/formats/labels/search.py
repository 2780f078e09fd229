"""Find the class labels among some paths, and join each YOLO folder to its list of classes."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from ckptcheck.files.text import DOCUMENT_SUFFIXES, JSON_SUFFIXES, head_text, read_text
from ckptcheck.formats.labels import (
    class_folders,
    coco,
    csv_columns,
    data_yaml,
    json_columns,
    lists,
    masks,
    yolo,
)
from ckptcheck.formats.labels.data_yaml import DataYaml
from ckptcheck.formats.labels.folders import EntryBudget, Folder, TooMuchToSearch, listed
from ckptcheck.formats.vocabularies import is_likely
from ckptcheck.formats.vocabularies.labels import listed_labels
from ckptcheck.records.dataset import Field
from ckptcheck.records.errors import CannotCheck, Fault
from ckptcheck.records.log import Log
from ckptcheck.records.source import Source
from ckptcheck.records.vocabulary import Vocabulary
from ckptcheck.records.wording import byte_size

# How far above a folder of labels its data YAML may be: data.yaml, labels/, train/.
MAX_LEVELS_UP = 2
_CLASS_LISTS = ("classes.txt", "obj.names", "classes.names", "_darknet.labels")


class SearchLimits(NamedTuple):
    entries: int
    # Of all the tables and lists that are read.
    file_bytes: int


class LabelSearch:
    """`named` are the fields that the user asked for, and `roots` where a list's paths may start.

    A search with `limits` is the only reader of its files, so it takes the ids of JSON Lines too.
    """

    def __init__(
        self,
        log: Log,
        named: Collection[str] = (),
        roots: Sequence[str] = (),
        limits: SearchLimits | None = None,
    ) -> None:
        self._roots, self._limits, self._bytes_read = roots, limits, 0
        self.fields: list[Field] = []
        # The files that were taken for labels, for their classes or for the pictures that they describe.
        self.taken: set[str] = set()
        self._log, self._named = log, named
        self._yamls: list[DataYaml] = []
        # The real paths of the YOLO folders that have a field.
        self._done: set[str] = set()

    def search(self, sources: Sequence[Source]) -> None:
        budget = EntryBudget(self._limits.entries) if self._limits else None
        trees = [listed(source, budget=budget) for source in sources if source.is_local and source.is_dir()]
        files = [source for source in sources if source.is_file()]
        given = [data for file in files if (data := self._data_yaml(file))]
        inside = (f.source.child(n) for t in trees for f in t.walk() for n in f.ending_in(".yaml", ".yml"))
        self._yamls = given or [data for file in inside if (data := self._guessed_yaml(file))]
        for tree in trees:
            self._in_tree(tree)
        for data in given if not self._done else ():
            self.follow(data)
        for file in files:
            self._in_file(file, is_named=True)

    def follow(self, data: DataYaml) -> None:
        """Take the labels of each split that a data YAML names."""
        for split, images in data.images:
            folders = [f for top in data_yaml.label_folders(data, images) for f in listed(top).walk()]
            found = [(folder, names) for folder in folders if (names := yolo.label_files(folder, True))]
            for folder, names in found:
                self._take_yolo(folder, names, data.classes, split)
            if not found:
                what = f"the {split} labels of {data.source}"
                why = f"none were found for {images}; pass their folder to vocab with this file"
                self._log.skip("data", what, why, data.source.path, matters=split != "test")

    def _in_tree(self, tree: Folder) -> None:
        known = len(self.fields)
        self._in_folder(tree, is_top=True)
        # Where files give the labels, folders only share out the pictures.
        if in_files := [field for field in self.fields[known:] if field.label_format != "folders"]:
            self.fields[known:] = in_files
        for folder in tree.walk() if len(self.fields) > known else ():
            # Trainers leave a cache of the labels beside them.
            self._take(folder, folder.media + folder.ending_in(".cache"))

    def _in_folder(self, folder: Folder, is_top: bool) -> None:
        if boxes := yolo.label_files(folder):
            self._take_yolo(folder, boxes, self._classes_for(folder.source))
        elif names := masks.mask_files(folder, may_guess=is_top):
            self._take_masks(folder, names)
        tables = folder.ending_in(*JSON_SUFFIXES, *csv_columns.SUFFIXES)
        for name in dict.fromkeys([*tables, *filter(lists.may_be_list, () if boxes else folder.files)]):
            self._in_file(folder.source.child(name), is_named=False)
        known = len(self.fields)
        classes = None if masks.is_named_for_masks(folder.source) else class_folders.read(folder)
        for inner in folder.folders:
            # `mask` may be a class beside `no_mask`, but then it holds photographs.
            if not classes or _holds_labels(inner):
                self._in_folder(inner, is_top=False)
        if classes and len(self.fields) == known:
            self.fields.append(classes)

    def _in_file(self, file: Source, is_named: bool) -> None:
        found: list[Field] = []
        if file.is_file():
            with self._logging_damage(file):
                found = self._fields_of(file, is_named)
        self.fields += found
        self.taken.update([file.path] if found else [])

    def _fields_of(self, file: Source, is_named: bool) -> list[Field]:
        name = file.name.lower()
        if name.endswith(".png"):
            return [masks.field_of(file.parent, [file.name])]
        if (name.endswith(DOCUMENT_SUFFIXES) and not name.endswith(".json")) or not head_text(file):
            return []
        self._count_bytes(file)
        if name.endswith(JSON_SUFFIXES):
            annotations = coco.read(file) if name.endswith(".json") else None
            return [annotations] if annotations else json_columns.read(file, self._named, bool(self._limits))
        if name.endswith(csv_columns.SUFFIXES) and (columns := csv_columns.read(file, self._named)):
            return columns
        if name.endswith(".txt") and is_named and yolo.has_boxes(file):
            return [yolo.field_of(file.parent, [file.name], self._classes_for(file.parent))]
        if not (lists.may_be_list(file.name) or (is_named and not is_likely(file.name))):
            return []
        # In a folder, masks are found where they lie.
        field = (lists.read_masks(file, self._roots) if is_named and file.is_local else None) or lists.read(
            file
        )
        return [field] if field else []

    def _count_bytes(self, file: Source) -> None:
        if self._limits:
            self._bytes_read += file.size()
            if self._bytes_read > self._limits.file_bytes:
                raise TooMuchToSearch(f"the tables and lists hold over {byte_size(self._limits.file_bytes)}")

    @contextmanager
    def _logging_damage(self, file: Source) -> Iterator[None]:
        try:
            yield
        except Fault as fault:
            self._log.add(fault.fact)
            self.taken.add(file.path)

    def _take(self, folder: Folder, names: Sequence[str]) -> None:
        self.taken.update(folder.source.child(name).path for name in names)

    def _take_yolo(
        self, folder: Folder, names: list[str], classes: Vocabulary | None, split: str = ""
    ) -> None:
        real = os.path.realpath(folder.source.path)
        if real not in self._done:
            self._done.add(real)
            self.fields.append(yolo.field_of(folder.source, names, classes, split))
            self._take(folder, names)

    def _take_masks(self, folder: Folder, names: list[str]) -> None:
        self._take(folder, names)
        if all(masks.has_colours(folder.source.child(name)) for name in names[: masks.SAMPLED_FILES]):
            why = "their pixels are colours; save each pixel's class as a grey value or a palette index"
            self._log.skip("data", f"the masks in {folder.source}", why, folder.source.path)
        else:
            self.fields.append(masks.field_of(folder.source, names))

    def _data_yaml(self, file: Source) -> DataYaml | None:
        data = data_yaml.read(file)
        if data:
            self.taken.add(file.path)
        return data

    def _guessed_yaml(self, file: Source) -> DataYaml | None:
        """Nobody named it. If it cannot be read, the report says that the labels have no limit."""
        try:
            return self._data_yaml(file)
        except (CannotCheck, OSError):
            return None

    def _classes_for(self, folder: Source) -> Vocabulary | None:
        """Those of the data YAML that leads here, else of the only one, else of a list nearby."""
        homes = [folder]
        for _ in range(MAX_LEVELS_UP if folder.is_local else 0):
            homes.append(homes[-1].parent)
        nearby = (home.child(n) for home in homes[1:] for n in listed(home, 0).ending_in(".yaml", ".yml"))
        yamls = self._yamls or [data for file in nearby if (data := self._guessed_yaml(file))]
        choices = [data for data in yamls if _leads_to(data, folder)] or self._yamls
        if choices and all(data.classes.ids == choices[0].classes.ids for data in choices):
            return choices[0].classes
        for file in (home.child(name) for home in homes for name in _CLASS_LISTS):
            if file.is_file():
                self.taken.add(file.path)
                return listed_labels(
                    [line.strip() for line in read_text(file).strip().split("\n")], file.path
                )
        return None


def _holds_labels(folder: Folder) -> bool:
    if yolo.label_files(folder):
        return True
    names = masks.mask_files(folder, may_guess=False)
    return bool(names) and masks.is_like_mask(folder.source.child(names[0]))


def _leads_to(data: DataYaml, folder: Source) -> bool:
    tops = (top for _, images in data.images for top in data_yaml.label_folders(data, images))
    real = os.path.realpath(folder.path) + os.sep
    return any(real.startswith(os.path.realpath(top.path) + os.sep) for top in tops)
