"""Vocabularies in a pickle or a torch file: dicts, lists, pairs of them and objects, Python 2's too."""

from __future__ import annotations

import re

from ckptcheck.formats.checkpoints.file_readers import is_torch_file, read_file
from ckptcheck.formats.checkpoints.pickled import parse_leading
from ckptcheck.formats.vocabularies.maps import find_vocabularies
from ckptcheck.records.locking import lockable
from ckptcheck.records.source import Source
from ckptcheck.records.vocabulary import Vocabulary

_PICKLE_START = re.compile(
    rb"\x80[\x02-\x05]|\(*(\([dl]p\d+\r?\n|[}\]]q[\0\x01])|\(?[ci](copy_reg|collections|__main__)\r?\n"
)


@lockable("pickle")
def is_pickle(source: Source) -> bool:
    return bool(_PICKLE_START.match(source.read(0, 64)))


def read(source: Source) -> list[Vocabulary]:
    if is_torch_file(source):
        pickled = read_file(source).pickled
        return find_vocabularies(pickled.root, source, "pickle") if pickled else []
    return find_vocabularies(parse_leading(source, 1)[0].root, source, "pickle") if is_pickle(source) else []
