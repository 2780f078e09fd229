"""A file or folder on a server. Only the byte ranges that are asked for are fetched."""

from __future__ import annotations

import io
import posixpath
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import BinaryIO, Literal, Protocol
from urllib.parse import quote, unquote

from ckptcheck.files.streams import RangeStream
from ckptcheck.records.errors import CannotCheck
from ckptcheck.records.source import Source

TIMEOUT_SECONDS = 20
# Small reads come in clusters, so each fetches a whole block, and the last few blocks are kept.
BLOCK_BYTES = 32 << 10
MAX_KEPT_BLOCKS = 256

# A file's size, or None where there is nothing.
Found = int | Literal["folder"] | None


class Store(Protocol):
    """One server. Paths are whole URLs, without anything secret."""

    # Whether a name must be percent-encoded in a path.
    quotes_names: bool

    def look_up(self, path: str) -> Found: ...

    def names(self, path: str) -> list[str]: ...

    def fetch(self, path: str, offset: int, length: int) -> bytes: ...


class _Remembered:
    """What all the sources of one store share, so that nothing is asked twice."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.look_up = cache(store.look_up)
        self.names = cache(store.names)
        self.block = lru_cache(MAX_KEPT_BLOCKS)(store.fetch)


class RemoteSource(Source):
    is_local = False

    def __init__(self, path: str, store: Store | _Remembered) -> None:
        super().__init__(path)
        self._server = store if isinstance(store, _Remembered) else _Remembered(store)

    @property
    def name(self) -> str:
        name = posixpath.basename(self.path.rstrip("/"))
        return unquote(name) if self._server.store.quotes_names else name

    @property
    def parent(self) -> Source:
        scheme, _, rest = self.path.partition("://")
        return RemoteSource(f"{scheme}://{rest.rstrip('/').rsplit('/', 1)[0]}/", self._server)

    def child(self, name: str) -> Source:
        step = quote(name) if self._server.store.quotes_names else name
        return RemoteSource(f"{self.path.rstrip('/')}/{step}", self._server)

    def children(self) -> list[Source]:
        return [self.child(name) for name in sorted(self._server.names(self.path))]

    def is_dir(self) -> bool:
        return self._server.look_up(self.path) == "folder"

    def is_file(self) -> bool:
        return isinstance(self._server.look_up(self.path), int)

    def size(self) -> int:
        found = self._server.look_up(self.path)
        if not isinstance(found, int):
            raise CannotCheck(f"{self} is not a file on its server")
        return found

    def open(self) -> BinaryIO:
        return io.BufferedReader(RangeStream(self), BLOCK_BYTES)

    def read(self, offset: int, length: int) -> bytes:
        size = self.size()
        end = min(offset + length, size)
        if offset < 0 or end <= offset:
            return b""
        if length > BLOCK_BYTES:
            data = self._server.store.fetch(self.path, offset, end - offset)
        else:
            starts = range(offset - offset % BLOCK_BYTES, end, BLOCK_BYTES)
            blocks = (self._server.block(self.path, at, min(BLOCK_BYTES, size - at)) for at in starts)
            data = b"".join(blocks)[offset % BLOCK_BYTES :][: end - offset]
        if len(data) != end - offset:
            raise CannotCheck(
                f"{self}: the server sent {len(data)} bytes where {end - offset} were asked for"
            )
        return data


def timed_out(path: str) -> CannotCheck:
    return CannotCheck(f"{path}: the server did not answer in time; try again, or check a local copy")


class AccessRefused(CannotCheck):
    def __init__(self, path: str, status: int, advice: str) -> None:
        super().__init__(f"{path}: the server refused access (HTTP {status}); {advice}")
        self.status = status


def causes(error: BaseException | None) -> Iterator[BaseException]:
    """The error, and those that a library has wrapped in it."""
    for _ in range(8):
        if error is None:
            return
        yield error
        error = error.__cause__ or next((part for part in error.args if isinstance(part, Exception)), None)
