"""Containment without mounts: the command runs in a mirror of its folder, inside the scratch folder."""

from __future__ import annotations

import os
from collections import deque
from contextlib import suppress
from pathlib import Path

from ckptcheck.probe.contained.mirror import Mirror

MAX_ENTRIES = 20_000
MAX_COPIED_BYTES = 256 * 2**20
_LEFT_FOLDED = (".git", "site-packages", "node_modules", "__pycache__")


def enter(root: Path, copy_ahead: bool) -> None:
    mirror = Mirror(str(root))
    mirror.unfold(os.sep)
    here = mirror.for_writing(os.getcwd())
    if copy_ahead:
        _copy_ahead(mirror, here, root.parent)
    os.chdir(here)


def _copy_ahead(mirror: Mirror, here: str, scratch: Path) -> None:
    """Python's writes are redirected as they come. Other programs need the folders and files ready."""
    folders, files, entries = deque([here]), [], 0
    while folders and entries < MAX_ENTRIES:
        folder = folders.popleft()
        if mirror.is_untouched(folder):
            mirror.detach(folder)
        for entry in filter(mirror.is_untouched, mirror.entries(folder)):
            entries += 1
            if os.path.isfile(entry):
                files.append((os.path.getsize(entry), entry))
            elif os.path.isdir(entry) and _is_worth_unfolding(entry, scratch):
                folders.append(entry)
    budget = MAX_COPIED_BYTES
    for size, file in sorted(files):
        budget -= size
        if budget >= 0 and os.access(file, os.R_OK):
            with suppress(OSError):
                mirror.detach(file)


def _is_worth_unfolding(entry: str, scratch: Path) -> bool:
    if os.path.basename(entry) in _LEFT_FOLDED or os.path.exists(os.path.join(entry, "pyvenv.cfg")):
        return False
    return Path(entry).resolve() not in (scratch, Path("/proc"), Path("/sys"), Path("/dev"))
