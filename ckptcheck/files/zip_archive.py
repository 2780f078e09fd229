"""A zip file's directory, and its members by offset.

The end record gives the central directory, which lists each member's local header; the bytes follow that
header's name and extra field. `zipfile` cannot serve: it refuses the healthy files that torch writes with
checksums off, and is several times slower on a directory of many thousand members.
"""

from __future__ import annotations

import struct
import zlib
from collections.abc import Iterator

from ckptcheck.records.errors import COPY_AGAIN, Fault, broken, over_limit
from ckptcheck.records.source import Source

MAX_DIRECTORY_BYTES = 256 << 20
# Of a member that is held whole. Real pickles pack to about a tenth.
MAX_EXPANSION = 200

_TAIL_BYTES = (1 << 12, 1 << 17)
_BLOCK_BYTES = 1 << 20
_DEFLATED = 8
_WIDE = 0xFFFFFFFF
_ENTRY = struct.Struct("<4s6xH4xIIIHHH8xI")


class Member:
    """One file in the archive. It serves as a tensor's storage."""

    __slots__ = ("_start", "big_endian", "crc", "header_offset", "method", "name", "packed", "size", "source")

    def __init__(
        self, source: Source, name: str, method: int, crc: int, size: int, packed: int, header: int
    ) -> None:
        self.source = source
        self.name = name
        self.method = method
        self.crc = crc
        self.size = size
        self.packed = packed
        self.header_offset = header
        self.big_endian = False
        self._start: int | None = None

    def start(self) -> int | None:
        return None if self.method else self._data_offset()

    def read(self, offset: int, length: int) -> bytes:
        end = min(offset + length, self.size)
        if not self.method:
            return self.source.read(self._data_offset() + offset, end - offset)
        parts, position = [], 0
        for block in self.blocks():
            parts.append(block[max(offset - position, 0) : end - position])
            position += len(block)
            if position >= end:
                break
        return b"".join(parts)

    def read_all(self, limit: int) -> bytes:
        if self.size > limit:
            raise over_limit(f"{self.name} in {self.source}", "bytes", limit)
        if self.size > max(_BLOCK_BYTES, MAX_EXPANSION * self.packed):
            raise over_limit(f"{self.name} in {self.source}", "times its packed size", MAX_EXPANSION)
        return self.read(0, self.size)

    def blocks(self) -> Iterator[bytes]:
        """Its bytes in order, a megabyte at a time, inflated where need be."""
        left = self.size
        for block in self._unpacked():
            if (left := left - len(block)) < 0:
                break
            yield block
        if left:
            raise broken(self.source, f"is damaged: {self.name} does not unpack to its {self.size} bytes")

    def _unpacked(self) -> Iterator[bytes]:
        if self.method not in (0, _DEFLATED):
            raise broken(self.source, f"packs {self.name} by method {self.method}, which torch cannot read")
        start, inflater = self._data_offset(), zlib.decompressobj(-zlib.MAX_WBITS)
        for offset in range(0, self.packed, _BLOCK_BYTES):
            block = self.source.read(start + offset, min(_BLOCK_BYTES, self.packed - offset))
            if not self.method:
                yield block
                continue
            try:
                while inflated := inflater.decompress(block, _BLOCK_BYTES):
                    yield inflated
                    block = inflater.unconsumed_tail
            except zlib.error:
                raise broken(self.source, f"is damaged: {self.name} cannot be unpacked") from None

    def _data_offset(self) -> int:
        # Only the local header knows the padding that aligns the data.
        if self._start is None:
            header = self.source.read(self.header_offset, 30)
            if len(header) < 30 or header[:4] != b"PK\x03\x04":
                raise broken(self.source, f"is damaged: {self.name} is not where the zip directory says")
            self._start = self.header_offset + 30 + sum(struct.unpack("<HH", header[26:]))
        return self._start


def read_members(source: Source, start: int = 0, extent: int | None = None) -> dict[str, Member]:
    """`start` and `extent` give the range of an archive that lies inside a larger file."""
    length, offset = _find_directory(source, start, source.size() if extent is None else extent)
    if length > MAX_DIRECTORY_BYTES:
        raise over_limit(source, "bytes of zip directory", MAX_DIRECTORY_BYTES)
    directory = source.read(start + offset, length)
    members = {}
    position, unpack, fixed = 0, _ENTRY.unpack_from, _ENTRY.size
    try:
        while position < length:
            mark, method, crc, packed, size, named, extra, comment, header = unpack(directory, position)
            position += fixed
            name_end = position + named
            name = directory[position:name_end].decode("utf-8", "replace")
            if extra and _WIDE in (sizes := (size, packed, header)):
                size, packed, header = _widened(sizes, directory[name_end : name_end + extra])
            if mark != b"PK\x01\x02" or header + packed > offset or (not method and size != packed):
                raise _bad_directory(source)
            if name in members:
                raise broken(source, f"lists {name} twice, so readers would disagree on what it holds")
            members[name] = Member(source, name, method, crc, size, packed, start + header)
            position = name_end + extra + comment
    except struct.error:
        raise _bad_directory(source) from None
    return members


def _bad_directory(source: Source) -> Fault:
    return broken(source, "is damaged: its zip directory does not match its contents")


def _find_directory(source: Source, start: int, size: int) -> tuple[int, int]:
    for window in _TAIL_BYTES:
        tail = source.read(start + max(size - window, 0), min(window, size))
        end = tail.rfind(b"PK\x05\x06", 0, max(len(tail) - 18, 0))
        if end >= 20 or (end >= 0 and size <= window):
            break
    if end < 0:
        raise broken(
            source,
            f"is cut short: its {size} bytes end before the zip directory",
            COPY_AGAIN,
        )
    length, offset = struct.unpack_from("<II", tail, end + 12)
    if end >= 20 and tail[end - 20 : end - 16] == b"PK\x06\x07":
        record = source.read(start + struct.unpack_from("<Q", tail, end - 12)[0], 56)
        if len(record) < 56 or record[:4] != b"PK\x06\x06":
            raise _bad_directory(source)
        length, offset = struct.unpack_from("<QQ", record, 40)
    if offset + length > size:
        raise _bad_directory(source)
    return length, offset


def _widened(sizes: tuple[int, ...], extra: bytes) -> tuple[int, ...]:
    """Numbers past 4 GB sit, in this order, in the extra field with tag 1."""
    position = 0
    while (field := struct.unpack_from("<HH", extra, position))[0] != 1:
        position += 4 + field[1]
    wide = iter(struct.unpack_from(f"<{sizes.count(_WIDE)}Q", extra, position + 4))
    return tuple(next(wide) if number == _WIDE else number for number in sizes)
