"""Find the user's own line among the frames of libraries."""

from __future__ import annotations

import linecache
import os
import sys
import traceback
from types import CodeType, FrameType
from typing import Any, Iterable

_OURS = os.path.dirname(os.path.dirname(__file__)) + os.sep
_INTERPRETER = (os.path.dirname(os.__file__) + os.sep, os.path.dirname(sys.executable) + os.sep)
_INSTALLED = ("/site-packages/", "/dist-packages/")


def is_ours(path: str) -> bool:
    return path.startswith(_OURS)


def owner(path: str) -> str:
    """`user`, `library`, or `plumbing`: Python, torch and ourselves, where no reader wants to be sent."""
    if is_ours(path) or (path.startswith("<") and path not in ("<string>", "<stdin>")):
        return "plumbing"
    for folder in _INSTALLED:
        if folder in path:
            return "plumbing" if path.rpartition(folder)[2].startswith(("torch/", "numpy/")) else "library"
    return "plumbing" if path.startswith(_INTERPRETER) else "user"


def caller() -> FrameType:
    """The nearest frame that is not ours."""
    frame = sys._getframe(1)
    while frame.f_back is not None and is_ours(frame.f_code.co_filename):
        frame = frame.f_back
    return frame


def asking_code() -> CodeType | None:
    """The nearest function that is the user's or a library's."""
    codes = (frame.f_code for frame, _ in traceback.walk_stack(sys._getframe(1)))
    return next((code for code in codes if owner(code.co_filename) != "plumbing"), None)


def here(past: str = "") -> dict[str, Any]:
    """The site of this call. Frames of the file `past` do not count."""
    frames = traceback.walk_stack(sys._getframe(1))
    return site((frame, line) for frame, line in frames if frame.f_code.co_filename != past)


def site(frames: Iterable[tuple[FrameType, int]]) -> dict[str, Any]:
    """The user's innermost line, and the library's line below it. `frames` run from the inside out."""
    library: dict[str, Any] = {}
    for frame, line in frames:
        path = frame.f_code.co_filename
        whose = owner(path)
        if whose == "user":
            return {**_line(path, line), "library": library or None}
        if whose == "library" and not library:
            library = _line(path, line)
    return {**library, "library": library or None}


def _line(path: str, line: int) -> dict[str, Any]:
    text = linecache.getline(path, line or 0).strip()
    return {"path": path if path.startswith("<") else os.path.abspath(path), "line": line, "text": text}
