"""A text file, gzipped or not, as runs of whole lines."""

from __future__ import annotations

import gzip
import io
import zlib
from collections.abc import Callable, Iterator
from typing import AnyStr, BinaryIO, NamedTuple, cast

from ckptcheck.files.text import encoding_of
from ckptcheck.records.errors import broken, over_limit
from ckptcheck.records.source import Source

CHUNK_BYTES = 8 << 20
BATCH_BYTES = 1 << 19
MAX_LINE_BYTES = 256 << 20

_GZIP = b"\x1f\x8b"
_HEAD_BYTES = 1 << 16


class Span(NamedTuple):
    """The lines that start within a range of bytes."""

    source: Source
    start: int
    end: int
    # Set where the file cannot be entered in the middle: it is compressed, wide, or ends its lines in CR.
    encoding: str | None = None

    def batches(self, advance: Callable[[int], None] = lambda _: None) -> Iterator[list[str]]:
        """A byte that is not UTF-8 is kept as a surrogate."""
        with self.source.open() as stream:
            try:
                yield from self._whole(stream, advance) if self.encoding else self._part(stream)
            except (EOFError, zlib.error, gzip.BadGzipFile, UnicodeError):
                raise broken(self.source, "is cut short or damaged", "Copy or download it again") from None

    def lines_before(self) -> int:
        before = Span(self.source, 0, self.start)
        return sum(map(len, before.batches())) if self.start else 0

    def _part(self, stream: BinaryIO) -> Iterator[list[str]]:
        position = self.start
        if position:
            stream.seek(position - 1)
            position += len(self._checked(stream.readline(MAX_LINE_BYTES))) - 1
        while position < self.end and (raw := stream.read(min(BATCH_BYTES, self.end - position))):
            if not raw.endswith(b"\n"):
                raw += self._checked(stream.readline(MAX_LINE_BYTES))
            text = raw.decode("utf-8" if position else "utf-8-sig", "surrogateescape")
            position += len(raw)
            yield text.removesuffix("\n").split("\n")

    def _whole(self, stream: BinaryIO, advance: Callable[[int], None]) -> Iterator[list[str]]:
        if not self.source.is_local:
            stream = cast(BinaryIO, io.BufferedReader(cast(io.RawIOBase, stream), CHUNK_BYTES))
        text = io.TextIOWrapper(_unpacked(stream), self.encoding, "surrogateescape")
        done = 0
        while part := text.read(BATCH_BYTES):
            rest = "" if part.endswith("\n") else self._checked(text.readline(MAX_LINE_BYTES))
            yield (part + rest).removesuffix("\n").split("\n")
            advance(stream.tell() - done)
            done = stream.tell()

    def _checked(self, line: AnyStr) -> AnyStr:
        if len(line) >= MAX_LINE_BYTES:
            raise over_limit(self.source, "bytes in a line", MAX_LINE_BYTES)
        return line


def head_of(source: Source) -> bytes:
    """How the text starts."""
    head = source.read(0, _HEAD_BYTES)
    try:
        return zlib.decompressobj(wbits=31).decompress(head, _HEAD_BYTES) if head.startswith(_GZIP) else head
    except zlib.error:
        return head


def spans(source: Source) -> list[Span]:
    head, size = head_of(source), source.size()
    encoding = encoding_of(head)
    if source.read(0, 2) == _GZIP or encoding != "utf-8-sig" or (b"\r" in head and b"\n" not in head):
        return [Span(source, 0, size, encoding)]
    return [Span(source, start, min(start + CHUNK_BYTES, size)) for start in range(0, size, CHUNK_BYTES)]


def _unpacked(stream: BinaryIO) -> BinaryIO:
    is_packed = stream.read(2) == _GZIP
    stream.seek(0)
    return cast(BinaryIO, gzip.GzipFile(fileobj=stream)) if is_packed else stream
