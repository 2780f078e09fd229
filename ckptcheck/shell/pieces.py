"""The last steps of expansion: braces, the home folder, splitting and file patterns."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Literal, NamedTuple

from ckptcheck.shell.disk import Disk
from ckptcheck.shell.scope import Scope
from ckptcheck.shell.words import SourceSpan, is_known, unknown

MAX_WORDS = 1000

_HELD = 0xF0000
_BRACES = re.compile(r"\{([^{}]*,[^{}]*|-?\d{1,9}\.\.-?\d{1,9}(?:\.\.-?\d{1,9})?)\}")


class Fragment(NamedTuple):
    """`bare` was typed without quotes, `loose` came from an unquoted expansion, `gap` ends a word."""

    text: str
    kind: Literal["bare", "quoted", "loose", "gap"]
    set_at: SourceSpan | None = None


GAP = Fragment(" ", "gap")


def joined(pieces: Sequence[Fragment], scope: Scope) -> str:
    """As one string, which is how an assignment takes them."""
    return "".join(piece.text for piece in _at_home(pieces, scope))


def pattern(pieces: Sequence[Fragment]) -> str:
    """As a pattern for fnmatch, in which quoted text matches only itself."""
    return "".join(glob.escape(piece.text) if piece.kind == "quoted" else piece.text for piece in pieces)


def main_source(pieces: Sequence[Fragment]) -> SourceSpan | None:
    longest = max(pieces, key=lambda piece: len(piece.text) if piece.set_at else 0, default=GAP)
    rest = "".join(piece.text for piece in pieces if piece is not longest).rpartition("=")[2]
    return longest.set_at if len(longest.text) >= len(rest) else None


def fields(pieces: list[Fragment], scope: Scope, disk: Disk) -> Iterator[tuple[str, SourceSpan | None]]:
    """The words that a command receives, each with the assignment behind it."""
    for variant in _with_braces(pieces):
        for field in _split(_at_home(variant, scope), scope.text("IFS")):
            for text in _matches(field, scope.folder, disk):
                yield text, main_source(field)


def number_range(first: int, last: int, step: int, width: int = 0) -> list[str]:
    """Both ends included. Past the limit, the rest is one unknown."""
    numbers = range(first, last + (1 if step > 0 else -1), step)
    rest = [unknown(f"the numbers up to {last}")] if numbers[MAX_WORDS:] else []
    return [f"{number:0{width}d}" for number in numbers[:MAX_WORDS]] + rest


def _with_braces(pieces: list[Fragment]) -> list[list[Fragment]]:
    if not any(piece.kind == "bare" and "{" in piece.text for piece in pieces) or len(pieces) > MAX_WORDS:
        return [pieces]
    # Pieces in which braces mean nothing are held as one private character each.
    text = "".join(p.text if p.kind == "bare" else chr(_HELD + place) for place, p in enumerate(pieces))
    held = {chr(_HELD + place): piece for place, piece in enumerate(pieces)}
    variants = list(islice(_alternatives(text), MAX_WORDS + 2))
    if len(variants) > MAX_WORDS + 1:
        variants[MAX_WORDS:] = [unknown("the rest of a long brace expansion")]
    split = re.compile(f"([{chr(_HELD)}-{chr(_HELD + MAX_WORDS)}])").split
    return [
        [held.get(part, Fragment(part, "bare")) for part in split(variant) if part] for variant in variants
    ]


def _alternatives(text: str) -> Iterator[str]:
    match = _BRACES.search(text)
    if not match:
        yield text
        return
    choices = match[1].split(",")
    if len(choices) == 1:
        first, last, *step = match[1].split("..")
        width = max(len(first), len(last)) if re.search(r"(^|\.)0\d", match[1]) else 0
        stride = (abs(int(step[0])) if step else 1) or 1
        choices = number_range(int(first), int(last), stride if int(first) <= int(last) else -stride, width)
    for choice in choices:
        yield from _alternatives(text[: match.start()] + choice + text[match.end() :])


def _at_home(pieces: Sequence[Fragment], scope: Scope) -> Sequence[Fragment]:
    if not pieces or pieces[0].kind != "bare" or not pieces[0].text.startswith("~"):
        return pieces
    user, slash, rest = pieces[0].text.partition("/")
    home = (scope.text("HOME") if user == "~" else None) or os.path.expanduser(user.replace("\0", ""))
    return [Fragment(home, "quoted"), Fragment(slash + rest, "bare"), *pieces[1:]]


def _split(pieces: Sequence[Fragment], separators: str | None) -> Iterator[list[Fragment]]:
    separators = " \t\n" if separators is None or not is_known(separators) else separators
    field: list[Fragment] = []
    for piece in pieces:
        parts = [piece.text]
        if piece.kind == "gap":
            parts = ["", ""]
        elif piece.kind == "loose" and separators:
            parts = re.split(f"[{re.escape(separators)}]+", piece.text)
        for place, part in enumerate(parts):
            if place and field:
                yield field
                field = []
            if part or piece.kind == "quoted":
                field.append(Fragment(part, piece.kind, piece.set_at))
    if field:
        yield field


def _matches(field: list[Fragment], folder: str, disk: Disk) -> list[str]:
    text = "".join(piece.text for piece in field)
    is_pattern = any(piece.kind != "quoted" and ("*" in piece.text or "?" in piece.text) for piece in field)
    if not is_pattern or not is_known(text) or text.startswith("-") or "\0" in text:
        return [text]
    found = (
        list(islice(glob.iglob(pattern(field), root_dir=folder), MAX_WORDS + 1)) if is_known(folder) else []
    )
    if len(found) > MAX_WORDS or not (found or (disk.is_untouched and is_known(folder))):
        return [unknown(text)]
    return sorted(found) or [text]
