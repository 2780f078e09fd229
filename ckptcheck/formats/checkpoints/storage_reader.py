"""Read one storage many times over, at a cost that suits where it lies."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from ckptcheck.files.zip_archive import Member
from ckptcheck.records.checkpoint import Storage
from ckptcheck.records.errors import Fault, broken

REMOTE_READ_BYTES = 8 << 20
_ADVICE_BYTES = 2 << 20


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
            raise self._cut_short()
        return data

    def gather(self, offsets: Sequence[int], lengths: Sequence[int]) -> NDArray[np.uint8]:
        """Many short ranges, end to end."""
        if self._file is None or not hasattr(os, "preadv"):
            return np.concatenate(list(map(self.read, offsets, lengths)))
        data = np.empty(sum(lengths), np.uint8)
        view, descriptor, start, filled = data.data, self._file.fileno(), self._start or 0, 0
        for offset, length in zip(offsets, lengths, strict=True):
            if os.preadv(descriptor, (view[filled : filled + length],), start + offset) < length:
                raise self._cut_short()
            filled += length
        return data

    def read_ahead(self, offset: int, length: int) -> None:
        """Ask the disk for a range in one sweep, before it is read out of order."""
        if self._file is not None and hasattr(os, "posix_fadvise"):
            first = (self._start or 0) + offset
            # The kernel heeds only the first few megabytes of each request.
            for at in range(first, first + length, _ADVICE_BYTES):
                with suppress(OSError):
                    os.posix_fadvise(self._file.fileno(), at, _ADVICE_BYTES, os.POSIX_FADV_WILLNEED)

    def _cut_short(self) -> Fault:
        return broken(self._storage.source, "is cut short: it ends in the middle of a tensor")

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
