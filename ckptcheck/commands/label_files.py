"""The class labels among the PATHs of `vocab`."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import NamedTuple

from ckptcheck.files.locate import locate
from ckptcheck.files.paths import lies_in
from ckptcheck.formats.chats.raw_files import raw_file
from ckptcheck.formats.datasets import find_fields
from ckptcheck.formats.labels import class_lists
from ckptcheck.formats.labels.rows import ListShard
from ckptcheck.formats.labels.search import LabelSearch
from ckptcheck.formats.vocabularies import find_in_folder
from ckptcheck.formats.vocabularies.tokenizer import MAIN_FILES
from ckptcheck.records.dataset import Field
from ckptcheck.records.log import Log
from ckptcheck.records.options import VocabOptions
from ckptcheck.records.raw_text import Recipe
from ckptcheck.records.source import Source
from ckptcheck.records.vocabulary import Vocabulary

_TABLES = (".csv", ".tsv", ".png")


class LabelFiles(NamedTuple):
    # The PATHs that hold labels and no encoded data.
    sources: list[Source]
    fields: list[Field]
    # A list of the classes that lies beside them.
    classes: Vocabulary | None = None

    def exhausts(self, source: Source) -> bool:
        """A table may have raw text beside its labels."""
        tables = (field for field in self.fields if field.label_format in ("csv", "names"))
        tables = (field for field in tables if not _is_list(field))
        paths = (field.shards[0].path for field in tables)
        inside = (path for path in paths if path == source.path or lies_in(path, source.path))
        return source in self.sources and not any(raw_file(locate(path), Recipe()) for path in inside)


def find_labels(sources: Sequence[Source], options: VocabOptions, log: Log) -> LabelFiles:
    search = LabelSearch(log, options.fields)
    search.search([source for source in sources if not _is_text_or_limit(source, options)])
    log.coverage.settle(*search.taken)
    spent = [source for source in sources if source.path in search.taken]
    homes = {os.path.dirname(path) or os.curdir for path in search.taken}
    for folder in sources:
        holds_labels = folder.is_dir() and any(lies_in(home, folder.path) for home in homes)
        if holds_labels and _holds_nothing_else(folder, search, options, log):
            spent.append(folder)
    lists = [field.shards[0].path for field in search.fields if _is_list(field)]
    tables = (field.shards[0].path for field in search.fields if field.label_format in ("csv", "names"))
    classes = class_lists.beside(path for path in tables if Source(path).is_local)
    rest = [source for source in sources if source not in spent]
    if any(source.is_file() and not class_lists.may_list_classes(source.name) for source in rest):
        # With a vocabulary among the PATHs, the question is about the words of these lines.
        spent = [source for source in spent if source.path not in lists]
        if not (classes or options.fields):
            return LabelFiles(spent, [field for field in search.fields if not _is_list(field)])
    return LabelFiles(spent, search.fields, classes)


def _is_text_or_limit(source: Source, options: VocabOptions) -> bool:
    """As in `--field train.txt=vocab.txt`."""
    is_named = not {source.path, source.name}.isdisjoint((*options.fields, *options.fields.values()))
    return is_named and source.is_file() and not source.name.endswith(_TABLES)


def _is_list(field: Field) -> bool:
    return isinstance(field.shards[0], ListShard)


def _holds_nothing_else(folder: Source, search: LabelSearch, options: VocabOptions, log: Log) -> bool:
    """If so, its other files are accounted for here, as they would be in a folder of encoded data."""
    if any(map(_is_list, search.fields)) and find_in_folder(folder):
        return False
    aside = Log()
    aside.coverage.settle(*search.taken)
    if any(folder.child(name).is_file() for name in MAIN_FILES) or find_fields(folder, aside, options.dtype):
        return False
    log.take_coverage(aside)
    log.add(*aside.facts)
    return True
