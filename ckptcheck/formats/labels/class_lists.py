"""A file with the name of one class on each line."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable

from ckptcheck.files.text import head_text, read_text
from ckptcheck.formats.datasets.field_names import split_in
from ckptcheck.formats.vocabularies.labels import listed_labels
from ckptcheck.records.source import Source
from ckptcheck.records.vocabulary import Vocabulary

MAX_LIST_BYTES = 1 << 20

_NAME = re.compile(
    r"(.*[-_.])?(class(es)?|labels?|tags|categor(y|ies))([-_]?(names?|list))?\.txt|.+(_names\.txt|\.names)",
    re.I,
)
# A file's name, or a number beside a word: such a list gives labels, or ids of its own.
_NO_NAME = re.compile(r"\.[A-Za-z]\w{1,3}(\s|,|$)|^\d+[\s,:]|[\s,:]\d+$")


def may_list_classes(name: str) -> bool:
    return bool(_NAME.fullmatch(name)) and not split_in(name) and "file" not in name.lower()


def read(source: Source) -> Vocabulary | None:
    if not (may_list_classes(source.name) and source.is_file()):
        return None
    if source.size() > MAX_LIST_BYTES or not head_text(source):
        return None
    names = [name for line in read_text(source).split("\n") if (name := line.strip())]
    # ImageNet has two cranes.
    is_distinct = len(set(names)) >= max(2, 0.99 * len(names))
    if not is_distinct or 2 * sum(bool(_NO_NAME.search(name)) for name in names) > len(names):
        return None
    return listed_labels(names, source.path)


def among(paths: Iterable[str]) -> Vocabulary | None:
    """The only one, or the first of several that are as long."""
    found = [classes for path in dict.fromkeys(paths) if (classes := read(Source(path)))]
    return found[0] if len({classes.size for classes in found}) == 1 else None


def beside(paths: Iterable[str]) -> Vocabulary | None:
    """In the folders among `paths`, and in those that hold the files."""
    homes = dict.fromkeys(path if os.path.isdir(path) else os.path.dirname(path) for path in paths)
    return among(
        os.path.join(home, name)
        for home in homes
        for name in sorted(filter(may_list_classes, os.listdir(home or os.curdir)))
    )
