"""A text file, gzipped or not, as runs of whole lines."""

from __future__ import annotations

import gzip
import io
import zlib
from collections.abc import Callable, Iterator
from typing import AnyStr, BinaryIO, NamedTuple, cast

from ckptcheck.files.text import encoding_of, text_stream
from ckptcheck.records.errors import broken, cut_short, over_limit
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
    # The file's first bytes, which tell its encoding.
    head: bytes
    # False where the file cannot be entered in the middle: it is compressed, wide, or ends its lines in CR.
    is_part: bool

    def batches(self, advance: Callable[[int], None] = lambda _: None) -> Iterator[list[str]]:
        return (piece.removesuffix("\n").split("\n") for piece in self.pieces(advance, ends_lines=True))

    def pieces(self, advance: Callable[[int], None], ends_lines: bool = False) -> Iterator[str]:
        """A byte that is not UTF-8 is kept as a surrogate."""
        with self.source.open() as file:
            stream = self._part(file) if self.is_part else self._buffered(file)
            text, done = text_stream(_unpacked(stream), self.head, "surrogateescape"), 0
            try:
                while lines := text.read(BATCH_BYTES):
                    if ends_lines and not lines.endswith("\n"):
                        lines += self._checked(text.readline(MAX_LINE_BYTES))
                    yield lines
                    advance(stream.tell() - done)
                    done = stream.tell()
            except (EOFError, zlib.error, gzip.BadGzipFile, UnicodeError):
                raise broken(self.source, "is cut short or damaged", "Copy or download it again") from None

    def lines_before(self) -> int:
        earlier = _parts(self.source, self.start, self.head)
        return sum(len(lines) for span in earlier for lines in span.batches())

    def _part(self, file: BinaryIO) -> BinaryIO:
        if self.start:
            file.seek(self.start - 1)
            self._checked(file.readline(MAX_LINE_BYTES))
        raw = file.read(max(self.end - file.tell(), 0))
        if file.tell() < self.end:
            raise cut_short(self.source, self.end, self.source.size())
        if raw and not raw.endswith(b"\n"):
            raw += self._checked(file.readline(MAX_LINE_BYTES))
        return io.BytesIO(raw)

    def _buffered(self, file: BinaryIO) -> BinaryIO:
        if self.source.is_local:
            return file
        return cast(BinaryIO, io.BufferedReader(cast(io.RawIOBase, file), CHUNK_BYTES))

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
    is_wide = not encoding_of(head).startswith("utf-8")
    if source.read(0, 2) == _GZIP or is_wide or (b"\r" in head and b"\n" not in head):
        return [Span(source, 0, size, head[:4], is_part=False)]
    return _parts(source, size, head[:4])


def _parts(source: Source, end: int, head: bytes) -> list[Span]:
    starts = range(0, end, CHUNK_BYTES)
    return [Span(source, start, min(start + CHUNK_BYTES, end), head, is_part=True) for start in starts]


def _unpacked(stream: BinaryIO) -> BinaryIO:
    is_packed = stream.read(2) == _GZIP
    stream.seek(0)
    return cast(BinaryIO, gzip.GzipFile(fileobj=stream)) if is_packed else stream
