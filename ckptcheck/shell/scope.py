"""What a shell remembers: variables, functions, arguments and its folder."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from ckptcheck.shell.words import SourceSpan, unknown

if TYPE_CHECKING:
    from tree_sitter import Node

    from ckptcheck.shell.script import Script

MAX_VALUE_CHARS = 1 << 16

# An array maps each index, as text, to its element. Values are replaced, never changed, so copies share them.
Value = str | Mapping[str, str]

# Set by the shell or the scheduler when the job runs: that they are unset now says nothing.
_SET_LATER = re.compile(r"(SLURM|PBS|LSB|SGE|OMPI|PMI)_\w+|RANDOM|SECONDS|HOSTNAME|OSTYPE|E?UID|PPID|[$!?_-]")


@dataclass
class Scope:
    folder: str
    variables: dict[str, Value]
    exported: set[str]
    # $0, and then $1 onwards.
    name: str = "bash"
    arguments: tuple[str, ...] = ()
    functions: dict[str, tuple[Script, Node]] = field(default_factory=dict)
    associative: frozenset[str] = frozenset()
    set_at: dict[str, SourceSpan] = field(default_factory=dict)
    pushed: tuple[str, ...] = ()
    exports_all: bool = False

    def copy(self) -> Scope:
        return replace(
            self,
            variables=dict(self.variables),
            exported=set(self.exported),
            functions=dict(self.functions),
            set_at=dict(self.set_at),
        )

    def get(self, name: str) -> Value | None:
        if name.isascii() and name.isdigit():
            every = (self.name, *self.arguments)
            return every[int(name)] if len(name) < 6 and int(name) < len(every) else None
        if name in ("@", "*"):
            return {str(place): text for place, text in enumerate(self.arguments, 1)}
        if name == "#":
            return str(len(self.arguments))
        if name == "PWD":
            return self.folder
        if name not in self.variables and _SET_LATER.fullmatch(name):
            return unknown(f"${name}")
        return self.variables.get(name)

    def text(self, name: str) -> str | None:
        value = self.get(name)
        return value if value is None or isinstance(value, str) else value.get("0")

    def array(self, name: str) -> dict[str, str]:
        value = self.get(name)
        return {} if value is None else {"0": value} if isinstance(value, str) else dict(value)

    def set(self, name: str, value: Value, spot: SourceSpan | None = None) -> None:
        size = len(value) if isinstance(value, str) else sum(len(text) + 1 for text in value.values())
        self.variables[name] = value if size <= MAX_VALUE_CHARS else unknown(f"${name}")
        if spot:
            self.set_at[name] = spot
        else:
            self.set_at.pop(name, None)
        if self.exports_all:
            self.exported.add(name)

    def environment(self) -> dict[str, str]:
        return {name: value for name in self.exported if isinstance(value := self.variables.get(name), str)}


def merged(scopes: Sequence[Scope]) -> Scope:
    """What holds whichever of several branches ran."""
    result = scopes[0]
    for other in scopes[1:]:
        for name in result.variables.keys() | other.variables.keys():
            if result.variables.get(name) != other.variables.get(name):
                result.set(name, unknown(f"${name}"))
        result.exported |= other.exported
        result.functions = {**other.functions, **result.functions}
        if result.folder != other.folder:
            result.folder = unknown("$PWD")
        if result.arguments != other.arguments:
            result.arguments = (unknown("$@"),)
    return result
