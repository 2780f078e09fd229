"""A storage whose bytes lie in several others, as a parameter does that ranks have cut up."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ckptcheck.records.checkpoint import Storage


class Stretch(NamedTuple):
    storage: Storage
    offset: int
    length: int


def window(stretches: Sequence[Stretch], offset: int, length: int) -> list[Stretch]:
    """A range of the bytes that `stretches` make when put end to end."""
    found = []
    for stretch in stretches:
        skipped = min(offset, stretch.length)
        taken = min(length, stretch.length - skipped)
        if taken:
            found.append(Stretch(stretch.storage, stretch.offset + skipped, taken))
        offset, length = offset - skipped, length - taken
    return found


class Joined:
    def __init__(self, stretches: Sequence[Stretch]) -> None:
        self._stretches = stretches
        self.source = stretches[0].storage.source
        self.big_endian = stretches[0].storage.big_endian
        self.size = sum(stretch.length for stretch in stretches)

    def start(self) -> None:
        return None

    def read(self, offset: int, length: int) -> bytes:
        parts = window(self._stretches, offset, length)
        return b"".join(part.storage.read(part.offset, part.length) for part in parts)
