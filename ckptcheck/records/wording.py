"""Small pieces of phrasing that every finding shares."""

from __future__ import annotations

import shlex
from collections.abc import Callable, Iterable, Sequence
from typing import Any

SHOWN_ROWS = 4
SHOWN_CHARACTERS = 60


def count(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number} {noun if number == 1 else plural or noun + 's'}"


def listing(words: Iterable[str], most: int = 3) -> str:
    """`a, b and c`, or `a, b, c and 5 more`."""
    every = list(words)
    shown = [*every[:most], f"{len(every) - most} more"] if len(every) > most else every
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def shortened(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[:most]}..."


def shape_text(shape: Sequence[int] | None) -> str:
    return "any shape" if shape is None else f"[{', '.join(map(str, shape))}]"


def evidence(names: Sequence[str], remark: Callable[[str], str]) -> tuple[tuple[str, str], ...]:
    """Rows for the first few names, and a count of the rest."""
    shown = names if len(names) <= SHOWN_ROWS + 1 else names[:SHOWN_ROWS]
    rows = [(name, remark(name)) for name in shown]
    if len(shown) < len(names):
        rows.append((f"and {len(names) - len(shown)} more", ""))
    return tuple(rows)


def cost(losses: Iterable[str]) -> str:
    lost = ", ".join(losses)
    return f"lossy: {lost}" if lost else "safe"


def byte_size(size: float) -> str:
    for unit in ("bytes", "kB", "MB", "GB"):
        if size < 1000:
            return f"{size:.0f} {unit}" if unit == "bytes" else f"{size:.1f} {unit}"
        size /= 1000
    return f"{size:.1f} TB"


def command(*words: object) -> str:
    """A shell command that can be pasted, whatever the words hold."""
    return " ".join(_quoted(str(word)) for word in words)


def path_word(path: object) -> str:
    """A path that no command would take for an option."""
    text = str(path)
    return f"./{text}" if text.startswith("-") else text


def _quoted(word: str) -> str:
    if word.isprintable():
        return shlex.quote(word)
    # Reports escape control characters, so spell them in the form that the shell undoes.
    raw = word.encode("utf-8", "surrogateescape")
    return "$'" + "".join(chr(b) if 32 <= b < 127 and b not in b"'\\" else f"\\x{b:02x}" for b in raw) + "'"


def value_text(value: Any) -> str:
    if value is None:
        return "not set"
    text = str(value).lower() if isinstance(value, bool) else str(value)
    return shortened(text, SHOWN_CHARACTERS)
