"""`Config`: a tree of values, each with the line of a file or the word of a command that set it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate
from typing import Any, NamedTuple

from ckptcheck.files.text import head_text, read_document, read_text
from ckptcheck.records.errors import CannotCheck
from ckptcheck.records.findings import Skipped
from ckptcheck.records.source import Source
from ckptcheck.shell.words import SourceSpan

Keys = tuple[str, ...]

MAX_CONFIG_FILES = 256
# OmegaConf's mark for a value that is still to be given.
MISSING = "???"

_TOML_KEY = re.compile(r"[ \t]*(\[*)([\w.\"' -]+)[=\]]")


class ConfigFile:
    def __init__(self, source: Source, document: Mapping[Any, Any] | None = None) -> None:
        self.source = source
        self.head = [line.strip() for line in (head_text(source) or "?").splitlines() if line.strip()]
        if document is None:
            is_blank = source.size() < 4096 and all(line.startswith("#") for line in self.head)
            document = {} if is_blank else read_document(source)
            if source.name.lower().endswith((".yaml", ".yml")):
                document = _as_table(document)
        if not isinstance(document, Mapping):
            raise CannotCheck(f"{source} is not a table of settings")
        self.document = document
        # What it inherits and could not be read, where its document holds the rest of that.
        self.skipped: list[Skipped] = []

    def span(self, keys: Keys) -> SourceSpan:
        """The line of that key, or of the nearest table above it."""
        while keys and keys not in self._lines:
            keys = keys[:-1]
        content, starts = self._content
        line = min(self._lines.get(keys, 0), len(starts) - 2)
        return SourceSpan(self.source.path, content, starts[line], starts[line + 1] - 1)

    @cached_property
    def _content(self) -> tuple[bytes, list[int]]:
        content = read_text(self.source).encode("utf-8", "replace")
        return content, [0, *accumulate(len(line) + 1 for line in content.split(b"\n"))]

    @cached_property
    def _lines(self) -> dict[Keys, int]:
        from ckptcheck.files.yaml_text import key_lines

        text = self._content[0].decode()
        return key_lines(text) or dict(_toml_lines(text))


class KeyInFile(NamedTuple):
    file: ConfigFile
    keys: Keys


@dataclass
class Config:
    # Nested tables. What only the run can tell stays as `???` or `${...}`; see `is_open`.
    values: dict[str, Any] = field(default_factory=dict)
    origins: dict[Keys, KeyInFile | SourceSpan] = field(default_factory=dict)
    skipped: list[Skipped] = field(default_factory=list)
    # Why Hydra would not compose it. The values are then those that are certain without Hydra.
    refusal: str | None = None

    def origin(self, keys: Keys) -> SourceSpan | None:
        """Where a value was set. The span has no path if that is a word of the command line."""
        while keys and keys not in self.origins:
            keys = keys[:-1]
        origin = self.origins.get(keys)
        return origin.file.span(origin.keys) if isinstance(origin, KeyInFile) else origin

    def get(self, keys: Keys, default: Any = None) -> Any:
        value: Any = self.values
        for key in keys:
            if not isinstance(value, Mapping) or key not in value:
                return default
            value = value[key]
        return value

    def set(self, keys: Keys, value: Any, origin: KeyInFile | SourceSpan | None = None) -> None:
        table = self.values
        for key in keys[:-1]:
            if not isinstance(table.get(key), dict):
                table[key] = {}
            table = table[key]
        table[keys[-1]] = value
        if origin is not None:
            self.origins[keys] = origin

    def add_file(self, file: ConfigFile, package: Keys = (), without: Keys = ()) -> None:
        """Lay a file over what is there, below `package`. As in OmegaConf, `???` replaces nothing."""
        for inner, value in entries(file.document):
            keys = (*package, *inner)
            if inner[0] in without:
                continue
            if value == MISSING and self.get(keys, MISSING) != MISSING:
                continue
            if value != {} or not isinstance(self.get(keys), dict):
                self.set(keys, value, KeyInFile(file, inner))

    def update(self, other: Config) -> None:
        for keys, value in entries(other.values):
            self.set(keys, value)
        self.origins.update(other.origins)
        self.skipped += other.skipped

    def find(self, name: str) -> Keys:
        """`a.b` reaches into a table; a bare name is the one setting of that name, however deep it is."""
        keys = tuple(name.split("."))
        table = self.get(keys[:-1])
        if not isinstance(table, Mapping) or keys[-1] in table:
            return keys
        holders = {inner[: inner.index(keys[-1])] for inner, _ in entries(table) if keys[-1] in inner}
        return (*keys[:-1], *holders.pop(), keys[-1]) if len(holders) == 1 else keys


def entries(table: Mapping[Any, Any], above: Keys = ()) -> Iterator[tuple[Keys, Any]]:
    """Each value with its keys, in the order of the file. An empty table counts as a value."""
    for key, value in table.items():
        if not isinstance(value, Mapping):
            yield (*above, str(key)), value
        elif value:
            yield from entries(value, (*above, str(key)))
        else:
            yield (*above, str(key)), {}


def _as_table(document: Any) -> Any:
    """A list of tables, one for each run, goes under a number: that is no part of a setting's name."""
    if not (isinstance(document, list) and document and all(isinstance(item, Mapping) for item in document)):
        return document
    return document[0] if len(document) == 1 else {"0": document}


def _toml_lines(text: str) -> Iterator[tuple[Keys, int]]:
    table: Keys = ()
    for number, line in enumerate(text.split("\n")):
        if match := _TOML_KEY.match(line[:1000]):
            keys = tuple(part.strip("\"' ") for part in match[2].split("."))
            if match[1]:
                table, keys = keys, ()
            yield (*table, *keys), number
