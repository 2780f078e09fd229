"""The nodes that stand for what a pickle would import, call or look up.

Everything else in a graph is a plain Python value: dict, list, tuple, set, text, bytes or a number.
"""

from __future__ import annotations

from typing import Any

NO_STATE: Any = object()


class Global:
    """A name that loading would import."""

    __slots__ = ("dotted", "module", "name")

    def __init__(self, module: str, name: str) -> None:
        self.module = module
        self.name = name
        self.dotted = f"{module}.{name}"

    def __repr__(self) -> str:
        return self.dotted


class Call:
    """An object that loading would make, with all that the pickle then puts into it."""

    __slots__ = ("args", "creates", "entries", "function", "items", "keywords", "state")

    def __init__(self, function: Any, args: tuple[Any, ...], creates: bool = False) -> None:
        self.function = function
        self.args = args
        # True for `function.__new__(function, *args)`, False for `function(*args)`.
        self.creates = creates
        self.keywords: dict[str, Any] | None = None
        self.entries: dict[Any, Any] | None = None
        self.items: list[Any] | None = None
        self.state: Any = NO_STATE

    @property
    def name(self) -> str:
        """The dotted name of the function or class, or "" where that is itself computed."""
        function = self.function
        if type(function) is Persistent and function.id[:1] == ("module",):
            # The legacy torch format wraps the first use of each module class with its source.
            function = function.id[1] if len(function.id) > 1 else None
        return function.dotted if type(function) is Global else ""

    def __repr__(self) -> str:
        return f"<{self.name or 'object'}>"


class Persistent:
    """A reference to something outside the pickle. torch uses these for storages."""

    __slots__ = ("id",)

    def __init__(self, identifier: tuple[Any, ...]) -> None:
        self.id = identifier


class OldText(str):
    """A Python 2 `str`: it reads as text, and is written back as the bytes that it was."""

    raw: bytes

    @classmethod
    def of(cls, raw: bytes) -> OldText:
        try:
            text = cls(raw.decode("utf-8"))
        except UnicodeDecodeError:
            text = cls(raw.decode("latin-1"))
        text.raw = raw
        return text
