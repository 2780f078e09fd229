"""The `preprocess.log` in a data-bin. `fairseq-preprocess` appends to it, so the last entry counts."""

from __future__ import annotations

import re
from typing import NamedTuple

from ckptcheck.files.text import decoded
from ckptcheck.records.locking import lockable
from ckptcheck.records.source import Source

_TAIL_BYTES = 1 << 20
_SIZE = re.compile(r"^\[(.{1,64}?)\] Dictionary: (\d{1,12}) types", re.M)
_PREFIX = re.compile(r"\b((?:train|valid|test)pref)='([^'\\]+)'")


class PreprocessLog(NamedTuple):
    # The dictionary's size for each language; "None" where there is only one.
    sizes: dict[str, int]
    # `--trainpref` and its like, with their values.
    prefixes: dict[str, str]


def read_log(folder: Source) -> PreprocessLog:
    source = folder.child("preprocess.log")
    return _read(source) if source.is_file() else PreprocessLog({}, {})


@lockable("log")
def _read(source: Source) -> PreprocessLog:
    raw = source.read(max(source.size() - _TAIL_BYTES, 0), _TAIL_BYTES)
    text = decoded(raw, "replace")
    prefixes = dict(_PREFIX.findall(text.rpartition("Namespace(")[2]))
    return PreprocessLog(
        {language: int(size) for language, size in _SIZE.findall(text)},
        {f"--{name}": prefixes[name] for name in ("trainpref", "validpref", "testpref") if name in prefixes},
    )
