"""The files below the current folder, and what git makes of them."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from ckptcheck.files import git

MAX_FOLDERS = 5000

# Other people's code, logs, and the made-up inputs of a test suite.
_PASSED_OVER = ("node_modules", "site-packages", "__pycache__", "wandb", "tests")


class Project:
    """Its paths are relative, with `/`. Outside a git repository nothing is tracked or ignored."""

    def __init__(self) -> None:
        self.tracked = git.tracked_below(os.curdir)
        self._ignored = git.ignored_below(os.curdir)
        self.is_cut_short = False
        # Each folder with the paths of its files.
        self.folders = dict(sorted(self._walk()))

    def ignores(self, path: str) -> bool:
        """For a path that exists."""
        return path in self._ignored or any(str(up) in self._ignored for up in PurePosixPath(path).parents)

    def would_ignore(self, path: str) -> bool:
        """For a path that does not, and may be a file or a folder."""
        return git.is_ignored(path, os.curdir)

    def _walk(self) -> Iterator[tuple[str, list[str]]]:
        """What git ignores comes last, so that a large data set cannot use up the limit."""
        own, ignored = deque([os.curdir]), deque[str]()
        for _ in range(MAX_FOLDERS):
            if not own and not ignored:
                return
            folder = (own or ignored).popleft()
            _, inner, names = next(os.walk(folder), (folder, [], []))
            if "pyvenv.cfg" in names or "conda-meta" in inner:
                continue
            for path in _paths(folder, [name for name in inner if name not in _PASSED_OVER]):
                if not os.path.islink(path):
                    (ignored if self.ignores(path) else own).append(path)
            yield folder, _paths(folder, names)
        self.is_cut_short = bool(own or ignored)


def _paths(folder: str, names: list[str]) -> list[str]:
    # TOML cannot hold a name that is not valid Unicode.
    usable = sorted(name for name in names if name.isprintable() and not name.startswith("."))
    return usable if folder == os.curdir else [f"{folder}/{name}" for name in usable]


def relative(path: str) -> str:
    """As a project spells it. One that lies outside stays absolute."""
    place = Path(os.path.abspath(path))
    return place.relative_to(Path.cwd()).as_posix() if place.is_relative_to(Path.cwd()) else str(place)
