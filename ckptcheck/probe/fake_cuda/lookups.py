"""Notice the checkpoints that the script looks for and does not find."""

from __future__ import annotations

import os
import sys
from typing import Any

from .. import failures
from ..causes import origins
from ..patching import Function, around_builtin
from . import stack
from .session import emit

WEIGHT_SUFFIXES = (".pt", ".pth", ".ckpt", ".safetensors", ".pth.tar", ".pt.tar", ".chkpt", ".torch", ".t7")
MAX_REPORTED = 200

_reported: set[str] = set()


def install() -> None:
    # os.path.isfile, os.path.exists and Path.exists all come here.
    around_builtin(os, "stat", _stat)
    failures.install()
    origins.install()


def _stat(original: Function, path: Any, **options: Any) -> Any:
    try:
        return original(path, **options)
    except (FileNotFoundError, NotADirectoryError):
        if options.get("dir_fd") is None:
            notice_absent(path)
        raise


def notice_absent(path: Any, loading: bool = False) -> None:
    text = os.fsdecode(path)
    if not text or len(_reported) >= MAX_REPORTED or (text in _reported and not loading):
        return
    flag, is_named = _naming(os.path.normpath(text))
    is_checkpoint = loading or text.endswith(WEIGHT_SUFFIXES)
    if is_named or is_checkpoint:
        _reported.add(text)
        emit(
            "absent",
            path=os.path.abspath(text),
            flag=flag,
            named=is_named,
            checkpoint=is_checkpoint,
            site=stack.here(),
        )


def _naming(path: str) -> tuple[str | None, bool]:
    """The flag whose value is this path or a folder above it, and whether it is the path itself."""
    words = list(getattr(sys, "argv", ()))
    above = None
    for before, word in zip(words, words[1:]):
        flag, equals, value = word.partition("=")
        if not equals or os.sep in flag:
            flag, value = before if before.startswith("-") else "", word
        if value and not value.startswith("-"):
            value = os.path.normpath(os.path.expanduser(value))
            if path in (value, os.path.abspath(value)):
                return flag, True
            if path.startswith(value + os.sep):
                above = flag
    return above, False
