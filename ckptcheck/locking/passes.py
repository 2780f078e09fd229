"""A pass that needs more than descriptions, as for raw text, stands for as long as its inputs do."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable, Mapping
from hashlib import sha256

from ckptcheck.files.locate import is_url
from ckptcheck.locking.data import content_mark
from ckptcheck.locking.places import Checkout

MAX_MARKED_FILES = 200
MAX_HASHED_BYTES = 64 << 20
# Stands among the paths for the entry's own keys.
_ENTRY = ""


def marks_of(entry: str, read: Iterable[str], checkout: Checkout) -> dict[str, str] | None:
    """`entry` is the text of its keys, and `read` the files that it read. None where one has no name here."""
    names = {checkout.name_of(path) for path in read if not checkout.is_hub_pointer(path)}
    local = sorted(name for name in names if name and not is_url(name))
    if None in names or len(local) > MAX_MARKED_FILES:
        return None
    return {_ENTRY: _digest(entry.encode(errors="replace"))} | {
        name: _mark(checkout.place_of(name)) for name in local
    }


def are_unchanged(marks: Mapping[str, str], entry: str, checkout: Checkout, absent: Collection[str]) -> bool:
    """`absent` are the locked paths that are not here, and so are as they were."""
    if marks.get(_ENTRY) != _digest(entry.encode(errors="replace")):
        return False
    present = (name for name in marks if name != _ENTRY and name not in absent)
    return all(_mark(checkout.place_of(name)) == marks[name] for name in present)


def _mark(path: str) -> str:
    if not os.path.isfile(path):
        return "absent"
    if os.path.getsize(path) > MAX_HASHED_BYTES:
        return content_mark([path])
    with open(path, "rb") as stream:
        return _digest(stream.read())


def _digest(content: bytes) -> str:
    return sha256(content).hexdigest()[:16]
