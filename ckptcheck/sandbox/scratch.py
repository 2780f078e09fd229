"""The folder that takes a contained command's writes, and is removed afterwards."""

from __future__ import annotations

import json
import os
import shutil
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ckptcheck.files.signals import signals_as_exit


@contextmanager
def scratch_folder() -> Iterator[Path]:
    with signals_as_exit():
        folder = Path(tempfile.mkdtemp(prefix="ckptcheck-")).resolve()
        try:
            yield folder
        finally:
            try:
                _remove(folder)
            finally:
                # A signal may have cut the first attempt short.
                _remove(folder)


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
            real = path[len(root) :]
            if _differs(os.lstat(path), real, os.path.islink(path) and os.readlink(path) == real):
                yield real


def _differs(copy: os.stat_result, real: str, is_own_link: bool) -> bool:
    try:
        original = os.lstat(real)
    except OSError:
        # The mirror's own link to a file that someone else has since removed.
        return not is_own_link
    return stat.S_ISREG(copy.st_mode) and copy.st_mtime_ns != original.st_mtime_ns
