"""A temporary view of the project in which every locked path exists. The project itself is not touched.

Its own files are links. What it lacks is a stand-in, which has a name and no content.
"""

from __future__ import annotations

import json
import os
import re
from collections import deque
from pathlib import Path

from ckptcheck.files import git
from ckptcheck.files.locate import is_url
from ckptcheck.locking.lock_file import LockFile, damaged
from ckptcheck.locking.places import Checkout
from ckptcheck.locking.trees import recall_tree
from ckptcheck.records.source import Source

# `..` leaves a linked folder for the real project, so further small folders are copied as well.
FURTHER_LINKS = 300
# In a folder whose files the lock does not list, it keeps a search from concluding that there are none.
MORE_FILES = "more-files"

_REMOTE = "locked-urls"
_STAND_IN = b"\0ckptcheck: the lock describes this file\0\n"


def absent_paths(lock: LockFile, checkout: Checkout) -> list[str]:
    def is_absent(name: str) -> bool:
        place = checkout.place_of(name)
        return is_url(name) or not os.path.exists(place) or git.is_lfs_pointer(place)

    return list(filter(is_absent, lock.paths))


class CloneView:
    def __init__(self, lock: LockFile, checkout: Checkout, names: list[str], temporary: str) -> None:
        """`names` are the locked paths that get a stand-in."""
        self._temporary = os.path.realpath(temporary)
        levels = max((name.split("/").count("..") for name in names), default=0)
        self.real_top = min(checkout.top, checkout.place_of("../" * levels), key=len)
        self.top = os.path.join(self._temporary, "project", os.path.basename(self.real_top) or "root")
        self.folder = os.path.normpath(
            os.path.join(self.top, os.path.relpath(checkout.folder, self.real_top))
        )
        self.remote = os.path.join(self._temporary, _REMOTE)
        self._remote_path = re.compile(rf"(?:{re.escape(self._temporary)}/|(?:\.\./)+){_REMOTE}/(\w+)/")
        # The lock's name for each stand-in and for each folder that has one.
        self.names: dict[str, str] = {}
        os.makedirs(self.top)
        self._copied = {self.top}
        self._link_children(self.top)
        self._make_folder(self.folder)
        self._copy_further_folders()
        for name in names:
            self._add(name, lock)

    def place_of(self, name: str) -> str:
        if is_url(name):
            return os.path.normpath(os.path.join(self.remote, name.replace("://", "/", 1)))
        return os.path.normpath(os.path.join(self.folder, name))

    def as_real(self, text: str) -> str:
        """With the paths that the user knows."""
        text = self._remote_path.sub(r"\1://", text)
        return text.replace(self.top, self.real_top)

    def _add(self, name: str, lock: LockFile) -> None:
        place, bare = self.place_of(name), name.removesuffix("/")
        if not any(Path(place).is_relative_to(home) for home in (self.top, self.remote)):
            raise damaged(f"'{name}' is not a path in the project")
        self.names[place] = bare
        if name.endswith("/"):
            self._make_folder(place)
            if bare in lock.unlisted:
                self._add(f"{bare}/{MORE_FILES}", lock)
            return
        self._make_folder(os.path.dirname(place))
        if os.path.islink(place):
            os.remove(place)
        document = lock.described.get(bare, {}).get("document")
        with open(place, "xb") as stream:
            stream.write(
                _STAND_IN if document is None else json.dumps(recall_tree(document, Source(place))).encode()
            )
        # A clone keeps no dates, so nothing may be concluded from them.
        os.utime(place, (0, 0))

    def _make_folder(self, place: str) -> None:
        if place in self._copied or place == self._temporary:
            return
        self._make_folder(os.path.dirname(place))
        if os.path.islink(place):
            os.remove(place)
        os.mkdir(place)
        self._copied.add(place)
        if Path(place).is_relative_to(self.top):
            self._link_children(place)

    def _link_children(self, place: str) -> None:
        real = self._real(place)
        for name in os.listdir(real) if os.path.isdir(real) else ():
            inner = os.path.join(real, name)
            # A relative link then leads to the stand-in of its target.
            is_relative = (
                os.path.islink(inner) and not os.path.isabs(os.readlink(inner)) and not os.path.exists(inner)
            )
            os.symlink(os.readlink(inner) if is_relative else inner, os.path.join(place, name))

    def _copy_further_folders(self) -> None:
        waiting, room = deque([self.folder]), FURTHER_LINKS
        while waiting:
            place = waiting.popleft()
            for name in sorted(os.listdir(place)):
                inner = os.path.join(place, name)
                if (
                    name.startswith((".", "__"))
                    or not os.path.isdir(inner)
                    or os.path.islink(self._real(inner))
                ):
                    continue
                if os.access(inner, os.R_OK) and (size := len(os.listdir(inner)) + 1) <= room:
                    room -= size
                    self._make_folder(inner)
                    waiting.append(inner)

    def _real(self, place: str) -> str:
        return self.real_top + place[len(self.top) :]
