"""What one command reads: no output may replace it, and it must not change before the command ends."""

from __future__ import annotations

import os
import stat
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

MAX_HEAD_BYTES = 1 << 16


class FileIdentity(NamedTuple):
    device: int
    inode: int
    size: int
    modified: int

    @classmethod
    def of(cls, status: os.stat_result) -> FileIdentity:
        return cls(status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns)


class ReadFile(NamedTuple):
    shown: str
    identity: FileIdentity


class Inputs:
    """The keys are absolute paths with their links unresolved, since the gate changes the working folder."""

    def __init__(self, outer: Inputs | None) -> None:
        self.outer = outer
        # Each file as it was when it was first opened.
        self.read: dict[str, ReadFile] = {}
        # The files and folders that the command was pointed at, read or not, with their paths as typed.
        self.given: dict[str, str] = {}
        # Once an output is published, a later change to an input cannot spoil it.
        self.is_settled = False
        # The files of which more than the start was read; and the length and CRC of each start that was.
        self._used: set[str] = set()
        self._heads: dict[str, set[tuple[int, int]]] = {}

    def with_outer(self) -> Iterator[Inputs]:
        """These, then those of each command that this one is a part of."""
        inputs: Inputs | None = self
        while inputs is not None:
            yield inputs
            inputs = inputs.outer

    def note_read(self, path: str, descriptor: int) -> None:
        place = _anchored(path)
        if place not in self._used:
            self._note(place, path, descriptor)
            for inputs in self.with_outer():
                inputs._used.add(place)

    def read_head(self, path: str, length: int) -> bytes:
        """The start of a file, by which the kind of each file in a folder is told."""
        place = _anchored(path)
        with open(path, "rb") as stream:
            self._note(place, path, stream.fileno())
            head = stream.read(length)
        for inputs in self.with_outer():
            inputs._heads.setdefault(place, set()).add((len(head), zlib.crc32(head)))
        return head

    def changed(self) -> str | None:
        """The first file that is no longer as it was read."""
        if self.is_settled:
            return None
        for place, file in self.read.copy().items():
            try:
                now = FileIdentity.of(os.stat(place))
                if now != file.identity and not self._has_only_grown(place, file.identity, now):
                    return file.shown
            except OSError:
                # What was read of a file that has since been removed is still of one version.
                continue
        return None

    def _note(self, place: str, path: str, descriptor: int) -> None:
        status = os.fstat(descriptor)
        if stat.S_ISREG(status.st_mode):
            file = ReadFile(path, FileIdentity.of(status))
            for inputs in self.with_outer():
                inputs.read.setdefault(place, file)

    def _has_only_grown(self, place: str, before: FileIdentity, now: FileIdentity) -> bool:
        """Such as a live run's log, of which nothing was read but the start, and that is still the same."""
        if place in self._used or place in self.given or now.inode != before.inode or now.size <= before.size:
            return False
        with open(place, "rb") as stream:
            head = stream.read(MAX_HEAD_BYTES)
        return all(zlib.crc32(head[:length]) == crc for length, crc in self._heads.get(place, ()))


_current: ContextVar[Inputs | None] = ContextVar("inputs", default=None)
current_inputs = _current.get


@contextmanager
def recording() -> Iterator[Inputs]:
    """What the block reads. That also counts for every such block around it."""
    inputs = Inputs(_current.get())
    token = _current.set(inputs)
    try:
        yield inputs
    finally:
        _current.reset(token)


def note_given(*paths: str) -> None:
    """Protect files or folders from being replaced by an output, whether or not they come to be read."""
    if current := _current.get():
        for inputs in current.with_outer():
            inputs.given.update((_anchored(path), path) for path in paths)


def _anchored(path: str) -> str:
    return path if os.path.isabs(path) else os.getcwd() + os.sep + path
