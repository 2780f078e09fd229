"""The files below the current folder, and what git makes of them."""

from __future__ import annotations

import os
import shutil
import subprocess
from collections import deque
from collections.abc import Collection, Iterator
from pathlib import Path, PurePosixPath

MAX_FOLDERS = 5000

# Other people's code, logs, and the made-up inputs of a test suite.
_PASSED_OVER = ("node_modules", "site-packages", "__pycache__", "wandb", "tests")


class Project:
    """Its paths are relative, with `/`. Outside a git repository nothing is tracked or ignored."""

    def __init__(self) -> None:
        self.tracked = _git("ls-files", "-z", "--cached")
        ignored = _git("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
        self._ignored = {path.rstrip("/") for path in ignored} - {os.curdir}
        self.is_cut_short = False
        # Each folder with the paths of its files.
        self.folders = dict(sorted(self._walk()))

    def ignores(self, path: str) -> bool:
        """For a path that exists."""
        return path in self._ignored or any(str(up) in self._ignored for up in PurePosixPath(path).parents)

    def would_ignore(self, path: str) -> bool:
        """For a path that does not, and may be a file or a folder."""
        return bool(_git("check-ignore", "-z", "--stdin", paths=(path, f"{path}/")))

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


def _git(*words: str, paths: Collection[str] = ()) -> set[str]:
    git = shutil.which("git")
    if git is None:
        return set()
    # A repository's own config may name a program as its file monitor.
    done = subprocess.run(
        [git, "-c", "core.fsmonitor=false", *words],
        input=b"".join(os.fsencode(path) + b"\0" for path in paths),
        capture_output=True,
        check=False,
    )
    return {os.fsdecode(path) for path in done.stdout.split(b"\0") if path}
