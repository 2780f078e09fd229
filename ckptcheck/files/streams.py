"""A source that can only be read in ranges, as a stream."""

from __future__ import annotations

import io
from typing import Any

from ckptcheck.records.source import Source


class RangeStream(io.RawIOBase):
    def __init__(self, source: Source) -> None:
        self._source, self._position = source, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._source.size())[whence]
        return self._position

    def readall(self) -> bytes:
        return self._take(self._source.size())

    def readinto(self, buffer: Any) -> int:
        data = self._take(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def _take(self, length: int) -> bytes:
        data = self._source.read(self._position, length)
        self._position += len(data)
        return data
