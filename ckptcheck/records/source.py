"""A file or folder that can be read in ranges. A subclass can stand for a remote one."""

from __future__ import annotations

import os
from typing import Any, BinaryIO

from ckptcheck.records.inputs import MAX_HEAD_BYTES, Inputs, current_inputs
from ckptcheck.records.locking import current_lock


class Source:
    """`path` stays as the user typed it, and links are not resolved: siblings sit beside the link."""

    is_local = True
    # A worker thread is in no command's context, so a source remembers the command that made it.
    _inputs: Inputs | None = None

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = os.fspath(path)
        self._inputs = current_inputs()

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_inputs": None}

    def __str__(self) -> str:
        return self.path

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.path!r})"

    @property
    def name(self) -> str:
        return os.path.basename(os.path.normpath(self.path))

    @property
    def parent(self) -> Source:
        return self._relative(os.path.normpath(os.path.join(self.path, os.pardir)))

    def child(self, name: str) -> Source:
        return self._relative(name if self.path == os.curdir else os.path.join(self.path, name))

    def children(self) -> list[Source]:
        return [self.child(name) for name in sorted(os.listdir(self.path))]

    def is_dir(self) -> bool:
        return os.path.isdir(self.path)

    def is_file(self) -> bool:
        return os.path.isfile(self.path)

    def size(self) -> int:
        return os.path.getsize(self.path)

    def open(self) -> BinaryIO:
        if lock := current_lock():
            lock.opening(self)
        stream = open(self.path, "rb")  # noqa: SIM115
        if inputs := current_inputs() or self._inputs:
            inputs.note_read(self.path, stream.fileno())
        return stream

    def read(self, offset: int, length: int) -> bytes:
        """Up to `length` bytes; fewer only where the file ends."""
        available = self.size() - offset
        if offset < 0 or available <= 0 or length <= 0:
            return b""
        # Whoever asks for exactly the file's size is after its content, and not just its kind.
        is_head = offset == 0 and length <= MAX_HEAD_BYTES and length != available
        if is_head and (inputs := current_inputs() or self._inputs):
            return inputs.read_head(self.path, length)
        with self.open() as stream:
            stream.seek(offset)
            return stream.read(min(length, available))

    def _relative(self, path: str) -> Source:
        source = Source(path)
        source._inputs = source._inputs or self._inputs
        return source
