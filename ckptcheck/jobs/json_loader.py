"""Does a program take comments and trailing commas in its JSON config?"""

from __future__ import annotations

import ast
import os
from collections.abc import Iterator
from itertools import islice

from ckptcheck.jobs.program import Program, last_name, read_program
from ckptcheck.records.errors import CannotCheck

MAX_MODULES = 30
_LENIENT_PACKAGES = frozenset(
    {"json5", "pyjson5", "commentjson", "hjson", "jsonc", "jstyleson", "jsmin", "_jsonnet", "pyhocon"}
)


def takes_comments(code: Program, folder: str) -> bool | None:
    """None where neither its file nor the modules that it imports from the project show it."""
    if _strips_comments(code) or any(map(_strips_comments, islice(_own_modules(code, folder), MAX_MODULES))):
        return True
    return False if _loads_json(code) and "yaml" not in code.imported.values() else None


def _loads_json(code: Program) -> bool:
    functions = (call.func for name in ("load", "loads") for call in code.calls(name))
    return any(isinstance(each, ast.Attribute) and last_name(each.value) == "json" for each in functions)


def _strips_comments(code: Program) -> bool:
    if not _LENIENT_PACKAGES.isdisjoint(code.imported.values()):
        return True
    return _loads_json(code) and any("//" in text and "://" not in text for text in code.texts)


def _own_modules(code: Program, folder: str) -> Iterator[Program]:
    names = []
    for node in ast.walk(code.tree):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.module:
            names += [node.module, *(f"{node.module}.{alias.name}" for alias in node.names)]
    for root in dict.fromkeys((os.path.dirname(code.path), folder)):
        stems = (os.path.join(root, *name.split(".")) for name in dict.fromkeys(names))
        for path in (stem + ending for stem in stems for ending in (".py", "/__init__.py")):
            try:
                if os.path.isfile(path):
                    yield read_program(path)
            except CannotCheck:
                continue
