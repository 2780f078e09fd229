"""Configs that are no JSON, YAML or TOML: INI, gin, and the `get_config` of ml_collections."""

from __future__ import annotations

import ast
import configparser
import re
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from ckptcheck.config.setting_values import typed
from ckptcheck.config.tree import MISSING, Config, ConfigFile, Keys
from ckptcheck.files.text import MAX_CONFIG_BYTES, read_text
from ckptcheck.records.errors import CannotCheck
from ckptcheck.records.findings import Skipped
from ckptcheck.records.option_kinds import literal
from ckptcheck.records.source import Source

# The keys, the value, and the line from 0.
Binding = tuple[Keys, Any, int]

_INI_LINE = re.compile(r"\[(.+)\]|([^\s=:#;][^=:]*?)\s*[=:]")
_GIN_BINDING = re.compile(r"([\w./]+)\s*=\s*(.*)")
_GIN_INCLUDE = re.compile(r"include\s+['\"](.+)['\"]")


class BoundConfig(ConfigFile):
    """One whose lines each give a value to a dotted name."""

    def __init__(self, source: Source, bindings: list[Binding], unread: list[str]) -> None:
        self._bindings, config = bindings, Config()
        for keys, value, _ in bindings:
            config.set(keys, value)
        super().__init__(source, config.values)
        why = "it is not followed"
        self.skipped = [
            Skipped(f"the settings that {source} takes from {name}", why, "config") for name in unread
        ]

    @cached_property
    def _lines(self) -> dict[Keys, int]:
        return {keys: line for keys, _, line in self._bindings}


def read_ini(source: Source) -> ConfigFile:
    text = read_text(source, MAX_CONFIG_BYTES)
    parser = configparser.ConfigParser(interpolation=None, strict=False, inline_comment_prefixes=("#", ";"))
    try:
        parser.read_string(text)
    except configparser.Error as error:
        raise CannotCheck(f"{source} is not valid INI: {str(error).splitlines()[0]}") from None
    lines, section = {}, ""
    for number, line in enumerate(text.split("\n")):
        if found := _INI_LINE.match(line):
            section = found[1] or section
            lines[section, (found[2] or "").lower()] = number
    bindings: list[Binding] = [
        ((name, key), typed(value.strip("'\"")), lines.get((name, key), 0))
        for name in parser
        for key, value in parser[name].items()
    ]
    return BoundConfig(source, bindings, [])


def read_gin(source: Source) -> ConfigFile:
    bindings: list[Binding] = []
    unread = []
    for number, line in enumerate(read_text(source, MAX_CONFIG_BYTES).split("\n")):
        if included := _GIN_INCLUDE.match(line):
            unread.append(included[1])
        elif bound := _GIN_BINDING.match(line):
            bindings.append((tuple(bound[1].split(".")), _gin_value(bound[2]), number))
        elif line.rstrip().endswith(":") and not line.startswith("#"):
            unread.append(f"the block {line.strip()}")
    return BoundConfig(source, bindings, unread)


def _gin_value(text: str) -> Any:
    if macro := re.match(r"%([\w.]+)", text):
        return "${" + macro[1] + "}"
    value = literal(text)
    return MISSING if value is text else _plain(value)


def read_get_config(source: Source, function: ast.FunctionDef) -> ConfigFile:
    """A value that is computed, or set under a condition, stays open."""
    last = function.body[-1]
    own = ast.unparse(last.value) if isinstance(last, ast.Return) and last.value else ""
    prefixes: dict[str, Keys] = {own: ()}
    bindings: list[Binding] = []
    unread = [] if own.isidentifier() else [f"what {function.name} returns"]
    for node in sorted(_assignments(function), key=lambda node: node.lineno):
        names = [ast.unparse(target).split(".") for target in node.targets]
        keys = next(((*prefixes[name[0]], *name[1:]) for name in names if name[0] in prefixes), None)
        if keys is None or not all(map(str.isidentifier, keys)):
            continue
        # `config.model = model = ConfigDict()` gives the table a second name.
        prefixes |= {name[0]: keys for name in names if not name[1:]}
        code = ast.unparse(node.value)
        if code.endswith("ConfigDict()"):
            continue
        value = literal(code)
        if not keys:
            unread.append(code)
        else:
            is_sure = value is not code and node in function.body
            bindings.append((keys, _plain(value) if is_sure else MISSING, node.lineno - 1))
    return BoundConfig(source, bindings, unread)


def _assignments(function: ast.FunctionDef) -> Iterator[ast.Assign]:
    return (node for node in ast.walk(function) if isinstance(node, ast.Assign))


def _plain(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return value if value is None or isinstance(value, str | int | float) else MISSING
