"""Read one storage many times over, at a cost that suits where it lies."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from ckptcheck.files.zip_archive import Member
from ckptcheck.records.checkpoint import Storage
from ckptcheck.records.errors import broken

REMOTE_READ_BYTES = 8 << 20


class StorageReader:
    """For one thread. `reach` is the offset past the last byte that will be wanted."""

    def __init__(self, storage: Storage, reach: int) -> None:
        self._storage, self._reach = storage, reach
        self._start = storage.start()
        self._file: IO[bytes] | None = None
        self._inflated: Iterator[bytes] | None = None
        self._window, self._window_at = b"", 0
        if self._start is not None and storage.source.is_local:
            self._file = storage.source.open()

    def close(self) -> None:
        if self._file is not None:
            self._file.close()

    def read(self, offset: int, length: int) -> NDArray[np.uint8]:
        if self._file is None and offset < self._window_at and isinstance(self._storage, Member):
            self._spool(self._storage)
        if self._file is not None:
            data: NDArray[Any] = np.empty(length, np.uint8)
            self._file.seek((self._start or 0) + offset)
            data = data[: self._file.readinto(data)]  # type: ignore[attr-defined]
        else:
            if not self._window_at <= offset <= self._window_at + len(self._window) - length:
                self._slide(offset, length)
            data = np.frombuffer(self._window, np.uint8)[offset - self._window_at :][:length]
        if len(data) < length:
            raise broken(self._storage.source, "is cut short: it ends in the middle of a tensor")
        return data

    def _slide(self, offset: int, length: int) -> None:
        if self._start is not None or not isinstance(self._storage, Member):
            ahead = min(REMOTE_READ_BYTES, self._reach - offset)
            self._window, self._window_at = self._storage.read(offset, max(length, ahead)), offset
            return
        self._inflated = self._inflated or self._storage.blocks()
        parts, end = [self._window[offset - self._window_at :]], self._window_at + len(self._window)
        while end < offset + length and (block := next(self._inflated, b"")):
            parts.append(block[max(offset - end, 0) :])
            end += len(block)
        self._window, self._window_at = b"".join(parts), offset

    def _spool(self, member: Member) -> None:
        """A compressed stream cannot go back, so a tensor that is read out of order goes through the disk."""
        self._file, self._start = tempfile.TemporaryFile(), 0  # noqa: SIM115
        for block in member.blocks():
            self._file.write(block)
