"""Keep text from users' files from acting on whatever shows it."""

from __future__ import annotations


def visible(text: str) -> str:
    """With control characters, escape sequences and direction marks spelled out."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
