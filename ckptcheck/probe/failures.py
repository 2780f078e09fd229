"""What lies behind a crash: an entry that a loaded file lacks, or files that were just looked for."""

from __future__ import annotations

import linecache
import os
import re
import sys
import traceback
from collections import deque
from collections.abc import Mapping
from types import FrameType
from typing import Any

from .fake_cuda import stack
from .patching import Function, around_builtin

MAX_FILES = 100
MAX_ENTRIES = 8
MAX_MISSES = 3

_SUBSCRIPT = r"(?:\[|\.pop\()\s*(\"[^\"]*\"|'[^']*'|\w+)\s*[\])]"
_LOOKUP = re.compile(rf"(?<![\w.])([A-Za-z_][\w.]*?)((?:{_SUBSCRIPT})+)")
_ASKERS = ("genericpath", "pathlib")

# By the id of what each file held, which is not kept alive: its path, and a description of it.
_loaded: dict[int, tuple[str, dict[str, Any]]] = {}
misses: deque[str] = deque(maxlen=MAX_MISSES)


def install() -> None:
    around_builtin(os, "stat", _stat)


def note_loaded(path: Any, content: Any) -> None:
    if isinstance(content, Mapping) and len(_loaded) < MAX_FILES:
        _loaded.pop(id(content), None)
        _loaded[id(content)] = os.path.abspath(os.fsdecode(path)), _holdings(content)


def absent_files() -> list[str]:
    return [path for path in list(misses) if not os.path.lexists(path)]


def absent_entry(error: BaseException) -> dict[str, Any] | None:
    """Where the failing line asks a loaded file for a key that it does not have."""
    frames = list(traceback.walk_tb(error.__traceback__))
    if not (isinstance(error, KeyError) and error.args and frames and _loaded):
        return None
    (frame, number), key = frames[-1], error.args[0]
    if not isinstance(key, (str, int)):
        return None
    line = linecache.getline(frame.f_code.co_filename, number)
    found = {"key": str(key), "place": f"{os.path.abspath(frame.f_code.co_filename)}:{number}"}
    for lookup in _LOOKUP.finditer(line):
        table = _named(lookup[1], frame)
        path, held = _loaded.get(id(table), ("", {}))
        # Another table may have come to lie at the address of one that is gone.
        if not (
            path and isinstance(table, Mapping) and _holdings(table)["entries"][:1] == held["entries"][:1]
        ):
            continue
        for word in re.findall(_SUBSCRIPT, lookup[2]):
            step = word[1:-1] if word[0] in "'\"" else int(word) if word.isdigit() else _named(word, frame)
            if not (isinstance(table, Mapping) and isinstance(step, (str, int))):
                break
            if step == key and step not in table:
                return {**found, "path": path, **_holdings(table)}
            table = table.get(step)
    path, held = list(_loaded.values())[-1]
    if re.search(rf"\bload(_file)?\(.*?\)\[[\"']{re.escape(str(key))}[\"']\]", line) and "torch" in line:
        return {**found, "path": path, **held}
    return None


def _named(dotted: str, frame: FrameType) -> Any:
    first, *rest = dotted.split(".")
    value = frame.f_locals.get(first, frame.f_globals.get(first))
    for name in rest:
        value = getattr(value, "__dict__", {}).get(name)
    return value


def _holdings(table: Mapping[Any, Any]) -> dict[str, Any]:
    is_bare = bool(table) and all(hasattr(value, "shape") for value in table.values())
    return {
        "entries": [str(key) for key in list(table)[:MAX_ENTRIES]],
        "total": len(table),
        "is_bare": is_bare,
    }


def _stat(original: Function, path: Any, **options: Any) -> Any:
    try:
        return original(path, **options)
    except (FileNotFoundError, NotADirectoryError):
        if options.get("dir_fd") is None and _is_asked_by_user():
            absolute = os.path.abspath(os.fsdecode(path))
            if absolute not in misses:
                misses.append(absolute)
        raise


def _is_asked_by_user() -> bool:
    """Libraries look for many files that need not exist."""
    for frame, _ in traceback.walk_stack(sys._getframe(1)):
        path = frame.f_code.co_filename
        if not (stack.is_ours(path) or any(name in path for name in _ASKERS)):
            return stack.owner(path) == "user"
    return False
