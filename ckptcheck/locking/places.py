"""The names that paths have in a lock: relative to its folder, or a URL."""

from __future__ import annotations

import os
import re
from hashlib import sha256
from pathlib import Path

from ckptcheck.files import git
from ckptcheck.files.locate import is_url, without_secrets
from ckptcheck.files.paths import is_within

_IN_HUB_CACHE = re.compile(r".*/models--([^/]+)/snapshots/([^/]+)(/.*)?")
_HUB_POINTER = re.compile(r".*/models--[^/]+/refs/.+")


class Checkout:
    """`folder` holds the gate's config, and is the working folder while its entries run."""

    def __init__(self, folder: str, top: str | None = None) -> None:
        self.folder = folder
        self.top = top or git.top_folder(folder) or folder

    def name_of(self, path: str) -> str | None:
        """None for an absolute path outside the project, which would mean nothing on another machine."""
        if is_url(path):
            return without_secrets(path).rstrip("/")
        place = self.place_of(path)
        cached = _IN_HUB_CACHE.fullmatch(Path(place).as_posix())
        if cached and not is_within(place, self.top):
            return f"hf://{cached[1].replace('--', '/')}@{cached[2]}{cached[3] or ''}"
        if os.path.isabs(path) and not is_within(place, self.top):
            return None
        return Path(os.path.relpath(place, self.folder)).as_posix()

    def is_hub_pointer(self, path: str) -> bool:
        """Such a file names a revision's commit, which the lock keeps under `models`."""
        return _HUB_POINTER.fullmatch(Path(self.place_of(path)).as_posix()) is not None

    def place_of(self, path: str) -> str:
        return os.path.normpath(os.path.join(self.folder, path))


def digest_of(path: str) -> str:
    """Recognises an absolute path without holding it."""
    return sha256(os.fsencode(os.path.normpath(path))).hexdigest()[:16]
