"""The folder that takes a dry run's writes, and is removed afterwards."""

from __future__ import annotations

import os
import shutil
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def scratch_folder() -> Iterator[Path]:
    folder = Path(tempfile.mkdtemp(prefix="ckptcheck-")).resolve()
    try:
        (folder / "files").mkdir()
        (folder / "events").touch()
        yield folder
    finally:
        for parent, folders, _ in os.walk(folder):
            for path in (os.path.join(parent, name) for name in folders):
                # An overlay leaves folders that nobody may enter. Links lead to the user's own.
                if not os.path.islink(path):
                    with suppress(OSError):
                        os.chmod(path, stat.S_IRWXU)
        shutil.rmtree(folder, ignore_errors=True)


def written(scratch: Path) -> Iterator[str]:
    """The real paths of the files and folders that the run made or changed."""
    root = str(scratch / "files")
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
