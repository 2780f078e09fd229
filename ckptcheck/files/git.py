"""What the git repository around the working folder holds. Without git, nothing is held or ignored."""

from __future__ import annotations

import os
from pathlib import Path

TIMEOUT_SECONDS = 60
_LFS_POINTER = b"version https://git-lfs"


def top_folder(folder: str) -> str | None:
    here = Path(folder).absolute()
    return next((str(place) for place in (here, *here.parents) if (place / ".git").exists()), None)


def held_files(folder: str) -> set[str]:
    """The absolute paths of the files that a plain clone has. Of those in LFS it has only pointers."""
    top = top_folder(folder)
    if top is None:
        return set()
    tracked = _names(top, "ls-files", "-z", "--recurse-submodules")
    in_lfs = _names(top, "ls-files", "-z", ":(attr:filter=lfs)")
    return {os.path.normpath(os.path.join(top, name)) for name in tracked - in_lfs}


def tracked_below(folder: str) -> set[str]:
    """Relative to `folder`, with `/`."""
    return _names(folder, "ls-files", "-z", "--cached")


def ignored_below(folder: str) -> set[str]:
    """Relative to `folder`, with `/`. An ignored folder stands for all that is in it."""
    names = _names(folder, "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
    return {name.rstrip("/") for name in names} - {os.curdir}


def is_ignored(path: str, folder: str) -> bool:
    # A pattern for folders matches an absent path only if that ends in a slash.
    return bool(top_folder(folder) and _names(folder, "check-ignore", "--", path, f"{path}/"))


def is_lfs_pointer(path: str) -> bool:
    try:
        with open(path, "rb") as stream:
            return stream.read(len(_LFS_POINTER)) == _LFS_POINTER
    except OSError:
        return False


def _names(folder: str, *arguments: str) -> set[str]:
    import subprocess

    # The repository's own config could name a program as its file monitor.
    line = ["git", "-c", "core.fsmonitor=false", "-C", folder, *arguments]
    try:
        done = subprocess.run(line, capture_output=True, timeout=TIMEOUT_SECONDS, check=False)
    except (OSError, ValueError, subprocess.TimeoutExpired):
        return set()
    return set(os.fsdecode(done.stdout).split("\0")) - {""}
