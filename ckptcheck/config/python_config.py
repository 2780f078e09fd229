"""A config written in Python: plain assignments, over the files that MMEngine's `_base_` names."""

from __future__ import annotations

import ast
import os
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from ckptcheck.config.other_languages import read_get_config
from ckptcheck.config.python_literals import Assignments, defines_code, key_lines, merge, parse
from ckptcheck.config.tree import MAX_CONFIG_FILES, ConfigFile, Keys
from ckptcheck.files.text import read_text
from ckptcheck.records.errors import CannotCheck, over_limit
from ckptcheck.records.findings import Skipped
from ckptcheck.records.source import Source

MAX_PYTHON_CONFIG_BYTES = 1 << 20


class PythonConfig(ConfigFile):
    """Its document holds what it inherits too, since its own lines may use that."""

    def __init__(self, source: Source) -> None:
        self._tree = _tree_of(source)
        reader = _Inheritance()
        super().__init__(source, reader.settings(self._tree, source))
        self.skipped = reader.skipped

    @cached_property
    def _lines(self) -> dict[Keys, int]:
        return key_lines(self._tree)


def open_python_config(source: Source) -> ConfigFile:
    for statement in _tree_of(source).body:
        if isinstance(statement, ast.FunctionDef) and statement.name == "get_config":
            return read_get_config(source, statement)
    return PythonConfig(source)


def is_python_config(source: Source) -> bool:
    """A script or a module defines functions or classes, or assigns nothing."""
    tree = _tree_of(source)
    if any(_base_names(statement) is not None or _reads_bases(statement) for statement in tree.body):
        return True
    return not defines_code(tree) and any(isinstance(each, ast.Assign | ast.AnnAssign) for each in tree.body)


def settings_in_text(text: str, source: Source) -> dict[str, Any]:
    """For the copy of its config that a run stores in `source`."""
    if len(text) > MAX_PYTHON_CONFIG_BYTES:
        raise over_limit(source, "bytes for a Python config", MAX_PYTHON_CONFIG_BYTES)
    return _Inheritance(follows_bases=False).settings(parse(text, f"the config in {source}"), source)


def _tree_of(source: Source) -> ast.Module:
    return parse(read_text(source, MAX_PYTHON_CONFIG_BYTES), source)


class _Inheritance:
    def __init__(self, follows_bases: bool = True) -> None:
        self.skipped: list[Skipped] = []
        self._follows_bases = follows_bases
        self._files = 0

    def settings(self, tree: ast.Module, source: Source) -> dict[str, Any]:
        try:
            return self._settings(tree, source)
        except RecursionError:
            raise CannotCheck(f"{source} is nested too deeply to read") from None

    def _settings(self, tree: ast.Module, source: Source) -> dict[str, Any]:
        assignments = Assignments(source)
        inherited: dict[str, Any] = {}
        for statement in tree.body:
            if (bases := _base_names(statement)) is not None:
                names = assignments.value(bases)
                for name in names if isinstance(names, list) else [names]:
                    merge(inherited, self._base(str(name), source))
                assignments.names["_base_"] = inherited
            elif _reads_bases(statement):
                for name, wanted in _imports(statement):
                    base = self._base(name, source)
                    assignments.names |= base if "*" in wanted else {n: base[n] for n in wanted if n in base}
            else:
                assignments.follow(statement)
        own = {name: value for name, value in assignments.names.items() if not name.startswith("_")}
        settings: dict[str, Any] = assignments.copy_of(inherited)
        merge(settings, assignments.copy_of(own))
        return settings

    def _base(self, name: str, heir: Source) -> dict[str, Any]:
        if not self._follows_bases:
            return {}
        self._files += 1
        if self._files > MAX_CONFIG_FILES:
            raise over_limit(heir, "inherited files; do they inherit in a circle?", MAX_CONFIG_FILES)
        base = Source(os.path.normpath(heir.parent.child(name).path))
        if "\0" in name or not base.is_file():
            why = "it is in a package, which is not imported" if "::" in name else "it does not exist"
            self.skipped.append(Skipped(f"the settings that {heir} inherits from {name}", why, "config"))
            return {}
        return (
            self._settings(_tree_of(base), base) if name.endswith(".py") else dict(ConfigFile(base).document)
        )


def _base_names(statement: ast.stmt) -> ast.expr | None:
    if isinstance(statement, ast.Assign) and getattr(statement.targets[0], "id", None) == "_base_":
        return statement.value
    return None


def _reads_bases(statement: ast.stmt) -> bool:
    """MMEngine's newer form, `with read_base(): from .base import *`."""
    call = statement.items[0].context_expr if isinstance(statement, ast.With) else None
    return isinstance(call, ast.Call) and getattr(call.func, "id", None) == "read_base"


def _imports(statement: ast.stmt) -> Iterator[tuple[str, list[str]]]:
    for node in ast.walk(statement):
        if isinstance(node, ast.ImportFrom):
            package, _, rest = (node.module or "").partition(".")
            path = "../" * (node.level - 1) + (node.module or "").replace(".", "/")
            name = path if node.level else f"{package}::{rest.replace('.', '/')}"
            yield f"{name}.py", [alias.name for alias in node.names]
