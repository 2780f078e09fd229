"""Write an uncompressed zip whose members start on multiples of 64, as torch needs them for mmap.

`zipfile` cannot serve: it passes every byte through a checksum, where the input already has the one needed.
"""

from __future__ import annotations

import struct
from collections.abc import Mapping

from ckptcheck.fixes.sink import File, Payload, Sink

ALIGNMENT = 64
# From these on, a size or an offset, and the number of members, need the zip64 fields.
WIDE = 0xFFFFFFFF
MANY = 0xFFFF

_UTF8 = 1 << 11
_FIRST_OF_1980 = 33
_CRC_AT = 14


def zip_file(members: Mapping[str, Payload]) -> File:
    def write(sink: Sink) -> None:
        directory = b"".join([_member(sink, name.encode(), payload) for name, payload in members.items()])
        start = sink.position
        sink.write(directory)
        number, size = len(members), len(directory)
        if number >= MANY or max(start, size) >= WIDE:
            record = struct.pack("<4sQHHIIQQQQ", b"PK\x06\x06", 44, 45, 45, 0, 0, number, number, size, start)
            sink.write(record + struct.pack("<4sIQI", b"PK\x06\x07", 0, start + size, 1))
        number = min(number, MANY)
        sink.write(
            struct.pack("<4sHHHHIIH", b"PK\x05\x06", 0, 0, number, number, _narrow(size), _narrow(start), 0)
        )

    return File(sum(payload.size for payload in members.values()), write)


def _member(sink: Sink, name: bytes, payload: Payload) -> bytes:
    """Returns its entry for the directory."""
    start, size = sink.position, payload.size
    sizes = [size, size] if size >= WIDE else []
    extra = _wide_field(sizes)
    padding = -(start + 30 + len(name) + len(extra) + 4) % ALIGNMENT
    extra += struct.pack("<2sH", b"FB", padding) + bytes(padding)
    sink.write(b"PK\x03\x04" + _facts(payload.crc or 0, size, name, extra) + name + extra)
    crc = sink.put(payload, checksum=payload.crc is None)
    if payload.crc is None:
        sink.patch(start + _CRC_AT, struct.pack("<I", crc))
    extra = _wide_field([*sizes, *([start] if start >= WIDE else [])])
    place = struct.pack("<HHHII", 0, 0, 0, 0, _narrow(start))
    return b"PK\x01\x02\x2d\x00" + _facts(payload.crc or crc, size, name, extra) + place + name + extra


def _facts(crc: int, size: int, name: bytes, extra: bytes) -> bytes:
    """What a member's own header and its entry in the directory both say."""
    version, size = 45 if size >= WIDE else 20, _narrow(size)
    return struct.pack(
        "<HHHHHIIIHH", version, _UTF8, 0, 0, _FIRST_OF_1980, crc, size, size, len(name), len(extra)
    )


def _wide_field(numbers: list[int]) -> bytes:
    return struct.pack(f"<HH{len(numbers)}Q", 1, 8 * len(numbers), *numbers) if numbers else b""


def _narrow(number: int) -> int:
    return 0xFFFFFFFF if number >= WIDE else number
