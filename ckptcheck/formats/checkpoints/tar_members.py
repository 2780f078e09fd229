"""The files of an uncompressed tar archive, read where they lie."""

from __future__ import annotations

import io
import posixpath
import tarfile
from typing import BinaryIO

from ckptcheck.files.streams import RangeStream
from ckptcheck.records.errors import COPY_AGAIN, broken, cut_short, over_limit
from ckptcheck.records.source import Source

MAX_TAR_MEMBERS = 100_000
MAX_TAR_HEADER_BYTES = 1 << 20


class InArchive(Source):
    """A file or folder in the archive. Its path is the archive's, followed by its name there."""

    is_local = False

    def __init__(self, archive: Source, ranges: dict[str, tuple[int, int]], inner: str = "") -> None:
        super().__init__(f"{archive.path}/{inner}" if inner else archive.path)
        self._archive, self._ranges, self._inner = archive, ranges, inner

    @property
    def parent(self) -> Source:
        return InArchive(self._archive, self._ranges, posixpath.dirname(self._inner))

    def child(self, name: str) -> Source:
        return InArchive(self._archive, self._ranges, posixpath.join(self._inner, name))

    def children(self) -> list[Source]:
        prefix = posixpath.join(self._inner, "")
        names = {name[len(prefix) :].partition("/")[0] for name in self._ranges if name.startswith(prefix)}
        return [self.child(name) for name in sorted(names - {""})]

    def is_dir(self) -> bool:
        return not self.is_file() and bool(self.children())

    def is_file(self) -> bool:
        return self._inner in self._ranges

    def size(self) -> int:
        return self._range()[1]

    def open(self) -> BinaryIO:
        return io.BufferedReader(RangeStream(self))

    def read(self, offset: int, length: int) -> bytes:
        start, size = self._range()
        return self._archive.read(start + offset, min(length, size - offset)) if offset >= 0 else b""

    def _range(self) -> tuple[int, int]:
        if not self.is_file():
            raise broken(self._archive, f"lacks {self._inner}")
        return self._ranges[self._inner]


class _HeaderStream(RangeStream):
    def read(self, size: int = -1) -> bytes:
        # tarfile would allocate whatever length a damaged header claims.
        if not 0 <= size <= MAX_TAR_HEADER_BYTES:
            raise tarfile.ReadError("a header is too long")
        return super().read(size) or b""


def open_tar(archive: Source) -> Source:
    """As a folder. Only the headers are read."""
    ranges, size = {}, archive.size()
    try:
        with tarfile.open(fileobj=_HeaderStream(archive), mode="r:") as tar:
            for number, member in enumerate(tar):
                if number >= MAX_TAR_MEMBERS:
                    raise over_limit(archive, "files in one archive", MAX_TAR_MEMBERS)
                if member.size < 0:
                    raise tarfile.ReadError("a file has a negative size")
                if member.isfile() and not member.issparse():
                    if member.offset_data + member.size > size:
                        raise cut_short(archive, member.offset_data + member.size, size)
                    ranges[posixpath.normpath(member.name).lstrip("/")] = (member.offset_data, member.size)
    except (tarfile.TarError, ValueError, RecursionError) as damage:
        raise broken(archive, f"is a damaged tar archive: {damage}", COPY_AGAIN) from None
    return InArchive(archive, ranges)
