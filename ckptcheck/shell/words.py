"""Words of a command, each with its place in the user's file.

A value that only running could tell stays in the text as a marker. Markers survive concatenation, splitting
and a second parse, and the same unknown gives the same marker, so `$OUT/a` still equals `$OUT/a`.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import NamedTuple

from ckptcheck.records.findings import Excerpt
from ckptcheck.records.wording import shortened

MAX_EXCERPT_CHARS = 160
_MAX_CAUSE_CHARS = 60
_OPEN, _CLOSE = "\uf8f0", "\uf8f1"
_MARKER = re.compile(f"{_OPEN}((?:[0-9a-f]{{2}})*){_CLOSE}")


def unknown(cause: str) -> str:
    """The marker for a value that `cause`, such as `$(date)`, gives only at run time."""
    cause = " ".join(spelled(cause).split())
    if len(cause) > _MAX_CAUSE_CHARS:
        cause = cause[:_MAX_CAUSE_CHARS] + "..."
    return _OPEN + cause.encode("utf-8", "replace").hex() + _CLOSE


def is_known(text: str) -> bool:
    return _OPEN not in text


def known_start(text: str) -> str:
    return text.partition(_OPEN)[0]


def causes(text: str) -> list[str]:
    return list(dict.fromkeys(spelled(match[0]) for match in _MARKER.finditer(text)))


def spelled(text: str) -> str:
    """With each marker as the script wrote it."""
    return _MARKER.sub(lambda match: bytes.fromhex(match[1]).decode("utf-8", "replace"), text)


class SourceSpan(NamedTuple):
    """A range of bytes in a script or config. A command typed on the command line has no path."""

    path: str | None
    content: bytes
    start: int
    end: int

    @property
    def line(self) -> int:
        return self.content.count(b"\n", 0, self.start) + 1

    @property
    def label(self) -> str:
        return f"{self.path}:{self.line}" if self.path else "the command"

    def narrowed(self, text: str) -> SourceSpan:
        """The part that spells `text`, if one does."""
        wanted = text.encode("utf-8", "replace")
        at = self.content.rfind(wanted, self.start, self.end) if wanted else -1
        return self if at < 0 else self._replace(start=at, end=at + len(wanted))

    def excerpt(self) -> Excerpt:
        first = self.content.rfind(b"\n", 0, self.start) + 1
        last = self.content.find(b"\n", self.start)
        last = len(self.content) if last < 0 else last
        end = min(self.end, last)
        before, marked, after = (
            self.content[a:b].decode("utf-8", "replace")
            for a, b in ((first, self.start), (self.start, end), (end, last))
        )
        before, room = before.lstrip(), max(20, (MAX_EXCERPT_CHARS - len(marked)) // 2)
        if len(before + marked + after) > MAX_EXCERPT_CHARS:
            before = before if len(before) <= room else "..." + before[-room:]
            after = shortened(after, room)
        return Excerpt(before + marked + after, len(before), len(before + marked))


class Word(NamedTuple):
    text: str
    spot: SourceSpan
    # The assignment that most of the text comes from.
    set_at: SourceSpan | None = None

    def part(self, text: str) -> Word:
        return Word(text, self.spot.narrowed(text), self.set_at)


class Command(NamedTuple):
    """A program that the script would start, with its launchers taken off."""

    # The file or module that holds the program, and then its arguments.
    words: tuple[Word, ...]
    folder: str
    environment: Mapping[str, str]
    # The condition that decides whether it runs, where only running could tell.
    depends_on: SourceSpan | None = None
    ranks: int | None = None
