"""The weights that the command or its config names as a start, and whether the script opens them."""

from __future__ import annotations

import builtins
import io
import os
import re
import sys
from contextlib import suppress
from typing import Any, Callable, Iterator

from .patching import Function, after_import, around, around_builtin

MAX_CONFIG_BYTES = 1 << 18
CONFIG_SUFFIXES = (".yaml", ".yml", ".json", ".jsonc", ".toml", ".cfg", ".ini", ".conf")

_WEIGHTS = r"[^\s\"',]+\.(?:pt|pth|ckpt|safetensors|pth\.tar|pt\.tar|chkpt|t7)"
_ENTRY = re.compile(rf"([\w.-]+)[\"']?\s*[:=]\s*[\"']?({_WEIGHTS})(?![\w./])")
_COMMENT = re.compile(r"(^|\s)(#|//|;).*")
# A bare `checkpoint` is as often where the run saves, and a teacher may be loaded later.
_STARTS = re.compile(r"pre_?train|init|fine_?tun|warm|resum|restor|(?<!down)load|weights", re.I)
_OTHER_USES = re.compile(r"save|out|test|eval|valid|infer|predict|teacher|loss|class_|data", re.I)
_SWITCHED_OFF = re.compile(r"([\w.-]+)[\"']?\s*[:=]\s*[\"']?(?:false|no|off|0)(?![\w.])", re.I)

_folder = os.getcwd()
# What names each file, by its real path.
starts: dict[str, str] = {}
opened: set[str] = set()


def install(at_open: Callable[[str], object] = lambda path: None) -> None:
    """Once the script has its arguments."""
    starts.update(_named_starts())
    if not starts:
        return

    def opening(original: Function, *args: Any, **kwargs: Any) -> Any:
        path = next(iter((*args, *kwargs.values())), None)
        if isinstance(path, (str, os.PathLike)) and re.search(rf"{_WEIGHTS}$", os.fsdecode(path)):
            real = os.path.realpath(path)
            opened.add(real)
            at_open(real)
        return original(*args, **kwargs)

    for owner in (builtins, io):
        around_builtin(owner, "open", opening)
    # These open their files from C++ or Rust.
    around(sys.modules["torch"].jit, "load")(opening)
    after_import("safetensors", lambda module: around(module, "safe_open")(opening))
    after_import("safetensors.torch", lambda module: around(module, "load_file")(opening))


def config_lines() -> Iterator[tuple[str, int, str]]:
    """The lines of each config that the command names, without comments."""
    for path in dict.fromkeys(word.rpartition("=")[2] for word in _words()):
        file = os.path.join(_folder, path)
        with suppress(OSError, ValueError):
            if (
                path.endswith(CONFIG_SUFFIXES)
                and _is_there(file)
                and 0 < os.path.getsize(file) <= MAX_CONFIG_BYTES
            ):
                with open(file, encoding="utf-8") as lines:
                    yield from ((path, at, _COMMENT.sub("", line)) for at, line in enumerate(lines, 1))


def _is_there(path: str) -> bool:
    """Not by `stat`, whose misses are taken for the script's."""
    return os.access(path, os.R_OK)


def _words() -> list[str]:
    return list(getattr(sys, "argv", ())[1:])


def _named_starts() -> Iterator[tuple[str, str]]:
    words, named = _words(), []
    for before, word in zip(["", *words], words):
        flag, _, path = word.rpartition("=")
        if re.fullmatch(_WEIGHTS, path):
            named.append((flag or before, path, flag or before))
    lines = list(config_lines())
    switches = (key for _, _, line in lines for key in _SWITCHED_OFF.findall(line))
    off = {word.lower() for key in switches if "strict" not in key for word in _STARTS.findall(key)}
    for file, _, line in lines:
        for key, path in _ENTRY.findall(line):
            is_overridden = any(key in word.replace("-", "_").partition("=")[0] for word in words)
            if not is_overridden and off.isdisjoint(map(str.lower, _STARTS.findall(key))):
                named.append((key, path, f"{key} in {file}"))
    for key, path, by in named:
        file = os.path.join(_folder, os.path.expanduser(path))
        if _STARTS.search(key.replace("-", "_")) and not _OTHER_USES.search(key) and _is_there(file):
            yield os.path.realpath(file), by
