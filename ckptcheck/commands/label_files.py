"""The class labels among the PATHs of `vocab`."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import NamedTuple

from ckptcheck.files.locate import locate
from ckptcheck.files.paths import lies_in
from ckptcheck.formats.chats.raw_files import raw_file
from ckptcheck.formats.datasets import find_fields
from ckptcheck.formats.labels.search import LabelSearch
from ckptcheck.formats.vocabularies.tokenizer import MAIN_FILES
from ckptcheck.records.dataset import Field
from ckptcheck.records.log import Log
from ckptcheck.records.options import VocabOptions
from ckptcheck.records.raw_text import Recipe
from ckptcheck.records.source import Source


class LabelFiles(NamedTuple):
    # The PATHs that hold labels and no encoded data.
    sources: list[Source]
    fields: list[Field]

    def exhausts(self, source: Source) -> bool:
        """A table may have raw text beside its labels."""
        tables = (field for field in self.fields if field.label_format in ("csv", "names"))
        paths = (field.shards[0].path for field in tables)
        inside = (path for path in paths if path == source.path or lies_in(path, source.path))
        return source in self.sources and not any(raw_file(locate(path), Recipe()) for path in inside)


def find_labels(sources: Sequence[Source], options: VocabOptions, log: Log) -> LabelFiles:
    search = LabelSearch(log, options.fields)
    search.search(sources)
    log.coverage.settle(*search.taken)
    spent = [source for source in sources if source.path in search.taken]
    homes = {os.path.dirname(path) or os.curdir for path in search.taken}
    for folder in sources:
        holds_labels = folder.is_dir() and any(lies_in(home, folder.path) for home in homes)
        if holds_labels and _holds_nothing_else(folder, search, options, log):
            spent.append(folder)
    return LabelFiles(spent, search.fields)


def _holds_nothing_else(folder: Source, search: LabelSearch, options: VocabOptions, log: Log) -> bool:
    """If so, its other files are accounted for here, as they would be in a folder of encoded data."""
    aside = Log()
    aside.coverage.settle(*search.taken)
    if any(folder.child(name).is_file() for name in MAIN_FILES) or find_fields(folder, aside, options.dtype):
        return False
    log.take_coverage(aside)
    log.add(*aside.facts)
    return True
