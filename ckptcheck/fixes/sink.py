"""Write a file from runs of bytes, letting the kernel copy those that lie unchanged in another file."""

from __future__ import annotations

import errno
import os
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import BinaryIO, NamedTuple

from ckptcheck.files.progress import progress
from ckptcheck.files.staging import Stage
from ckptcheck.files.zip_archive import Member
from ckptcheck.records.checkpoint import ByteRange, Storage
from ckptcheck.records.errors import CannotCheck, cut_short
from ckptcheck.records.source import Source

BLOCK_BYTES = 8 << 20
# Below this, a read and a buffered write cost less than a flush and a copy.
_MIN_KERNEL_COPY = 1 << 16
# Below this, starting a thread costs more than it saves.
_MIN_THREADED = 2 << 20
_FLUSH_BYTES = 32 << 20

Advance = Callable[[int], None]


class Payload(NamedTuple):
    """Bytes to be written: made by `blocks`, or else lying in a file at `place`."""

    size: int
    blocks: Callable[[], Iterable[bytes]] | None = None
    place: tuple[Source, int] | None = None
    crc: int | None = None


class File(NamedTuple):
    """A file that is ready to be written. `size` is for the progress bar, and may leave out headers."""

    size: int
    write: Callable[[Sink], object]
    # Given the path of the written file, changes it in place.
    finish: Callable[[str], None] | None = None


def plain_file(*payloads: Payload) -> File:
    return File(sum(payload.size for payload in payloads), lambda sink: [sink.put(p) for p in payloads])


def copied_file(source: Source) -> File:
    return plain_file(of_storage(ByteRange(source, 0, source.size())))


def of_bytes(data: bytes) -> Payload:
    return Payload(len(data), lambda: (data,), crc=zlib.crc32(data))


def of_storage(storage: Storage) -> Payload:
    crc = storage.crc if isinstance(storage, Member) else None
    start = storage.start()
    if start is not None:
        return Payload(storage.size, place=(storage.source, start), crc=crc)
    if isinstance(storage, Member):
        return Payload(storage.size, storage.blocks, crc=crc)
    return Payload(
        storage.size, lambda: (storage.read(at, BLOCK_BYTES) for at in range(0, storage.size, BLOCK_BYTES))
    )


class Sink:
    def __init__(self, stream: BinaryIO, advance: Advance) -> None:
        self.position = 0
        self._stream = stream
        self._advance = advance
        self._flushed = 0
        self._reading: tuple[str, BinaryIO] | None = None
        self._kernel_copies = hasattr(os, "copy_file_range")

    def write(self, data: bytes) -> None:
        self._stream.write(data)
        self._moved(len(data))

    def patch(self, position: int, data: bytes) -> None:
        self._stream.seek(position)
        self._stream.write(data)
        self._stream.seek(self.position)

    def put(self, payload: Payload, checksum: bool = False) -> int:
        """Returns the payload's CRC-32 if `checksum` is set."""
        crc, start = 0, self.position
        if payload.place and not checksum and payload.size >= _MIN_KERNEL_COPY:
            self._copy(*payload.place, payload.size)
        for block in self._rest(payload, self.position - start):
            crc = zlib.crc32(block, crc) if checksum else 0
            self.write(block)
        if self.position - start != payload.size:
            raise CannotCheck(
                f"an input gave {self.position - start} bytes where it describes {payload.size}"
            )
        return crc

    def close_input(self) -> None:
        if self._reading:
            self._reading[1].close()
            self._reading = None

    def _rest(self, payload: Payload, done: int) -> Iterator[bytes]:
        if payload.blocks and payload.size > _MIN_THREADED:
            from ckptcheck.files.threads import one_ahead

            yield from one_ahead(payload.blocks())
            return
        if payload.place is None:
            yield from payload.blocks() if payload.blocks else ()
            return
        source, start = payload.place
        while done < payload.size:
            stream = self._input(source)
            stream.seek(start + done)
            block = stream.read(min(BLOCK_BYTES, payload.size - done))
            if not block:
                raise cut_short(source, start + payload.size, source.size())
            done += len(block)
            yield block

    def _copy(self, source: Source, start: int, size: int) -> None:
        """As much as the kernel will; the caller writes the rest."""
        if not (self._kernel_copies and source.is_local):
            return
        self._stream.flush()
        reading, writing, done = self._input(source).fileno(), self._stream.fileno(), 0
        try:
            while done < size and (
                step := os.copy_file_range(
                    reading, writing, min(size - done, _FLUSH_BYTES), start + done, self.position
                )
            ):
                done += step
                self._moved(step)
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EFBIG):
                raise
            self._kernel_copies = False
        self._stream.seek(self.position)

    def _input(self, source: Source) -> BinaryIO:
        if self._reading is None or self._reading[0] != source.path:
            self.close_input()
            self._reading = (source.path, source.open())
        return self._reading[1]

    def _moved(self, size: int) -> None:
        self.position += size
        self._advance(size)
        if self.position - self._flushed >= _FLUSH_BYTES and hasattr(os, "posix_fadvise"):
            # This starts the disk on what is written so far, so the final sync has little left to wait for.
            with suppress(OSError):
                span = self.position - self._flushed
                os.posix_fadvise(self._stream.fileno(), self._flushed, span, os.POSIX_FADV_DONTNEED)
            self._flushed = self.position


def write_files(stage: Stage, files: Mapping[str, File]) -> None:
    """The files by their paths within the output; the path "" is the output itself."""
    with progress(f"writing {stage.out}", sum(file.size for file in files.values())) as advance:
        for name, file in files.items():
            path = os.path.join(stage.path, name) if name else stage.path
            if name:
                os.makedirs(os.path.dirname(path), exist_ok=True)
            with new_file(path, advance) as sink:
                file.write(sink)
            if file.finish:
                file.finish(path)


@contextmanager
def new_file(path: str, advance: Advance) -> Iterator[Sink]:
    with open(path, "xb", buffering=1 << 20) as stream:
        sink = Sink(stream, advance)
        try:
            yield sink
        finally:
            sink.close_input()
