"""The folder that takes a contained command's writes, and is removed afterwards."""

from __future__ import annotations

import json
import os
import shutil
import signal
import stat
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NoReturn


@contextmanager
def scratch_folder() -> Iterator[Path]:
    with _termination_as_exit():
        folder = Path(tempfile.mkdtemp(prefix="ckptcheck-")).resolve()
        try:
            yield folder
        finally:
            try:
                _remove(folder)
            finally:
                # A signal may have cut the first attempt short.
                _remove(folder)


@contextmanager
def _termination_as_exit() -> Iterator[None]:
    """A cancelled job or a closed terminal would otherwise end the process without any clean-up."""
    is_main = threading.current_thread() is threading.main_thread()
    known = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    fatal = [number for number in known if is_main and signal.getsignal(number) is signal.SIG_DFL]

    def handle_all(handler: Any) -> None:
        for number in fatal:
            signal.signal(number, handler)

    def leave(number: int, _frame: object) -> NoReturn:
        handle_all(signal.SIG_IGN)
        raise SystemExit(128 + number)

    handle_all(leave)
    try:
        yield
    finally:
        handle_all(signal.SIG_DFL)


def _remove(folder: Path) -> None:
    for parent, folders, _ in os.walk(folder):
        for path in (os.path.join(parent, name) for name in folders):
            # An overlay leaves folders that nobody may enter. Links lead to the user's own.
            if not os.path.islink(path):
                with suppress(OSError):
                    os.chmod(path, stat.S_IRWXU)
    shutil.rmtree(folder, ignore_errors=True)


def mirror_root(scratch: Path) -> Path:
    """A write to `/a/b` lands in `a/b` below this folder."""
    return scratch / "files"


def discard_writes(scratch: Path) -> None:
    _remove(scratch / "work")
    _remove(mirror_root(scratch))
    mirror_root(scratch).mkdir()


def real_paths(text: str, scratch: Path) -> str:
    """Plain text or JSON from the command, with each path in the mirror turned into the user's own."""
    root = str(mirror_root(scratch))
    return text.replace(root, "").replace(json.dumps(root)[1:-1], "")


def written(scratch: Path) -> Iterator[str]:
    """The real paths of the files and folders that the run made or changed."""
    root = str(mirror_root(scratch))
    for parent, folders, files in os.walk(root):
        folders[:] = [name for name in folders if name != "__pycache__"]
        for path in (os.path.join(parent, name) for name in (*folders, *files)):
            if _differs(os.lstat(path), path[len(root) :]):
                yield path[len(root) :]


def _differs(copy: os.stat_result, real: str) -> bool:
    try:
        original = os.lstat(real)
    except OSError:
        return True
    return stat.S_ISREG(copy.st_mode) and copy.st_mtime_ns != original.st_mtime_ns
