"""The file system as each command would find it: what is there now, and what earlier commands do to it."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from ckptcheck.shell.words import SourceSpan, is_known, known_start

_MAX_COPY_CHAIN = 40
_ANYWHERE = ""

# coming: an earlier command writes it. maybe: one might. empty: it is only made as a folder.
State = Literal["present", "absent", "coming", "maybe", "empty", "unknown"]


class Change(NamedTuple):
    """`write` and `maybe` cover all below their path, or the `names` there. `add` fills a folder."""

    kind: Literal["write", "maybe", "copy", "remove", "folder", "add"]
    spot: SourceSpan
    source: str = ""
    names: str | None = None
    # False for the folder above a path that only may be written.
    is_sure: bool = True


class Presence(NamedTuple):
    state: State
    # Where the bytes are now: the source of a copy that is still to be made.
    path: str
    # The earlier command that decides the state.
    by: SourceSpan | None = None
    # Whether that command is known to write this very name, and not only into its folder.
    exact: bool = False


def resolve(folder: str, text: str) -> str:
    """The absolute path. As in the kernel, `..` leaves the folder that a link points to."""
    if not is_known(text) and not known_start(text):
        return os.path.normpath(text)
    path = os.path.join(folder, text.replace("\0", ""))
    head, dots, tail = path.rpartition(os.pardir + os.sep)
    if dots and is_known(head) and head.endswith(os.sep):
        above, plain = head + dots, os.path.normpath(head + dots)
        if os.path.isdir(above) and not (os.path.isdir(plain) and os.path.samefile(above, plain)):
            path = os.path.join(os.path.realpath(above), tail)
    return os.path.normpath(path)


def shown(path: str) -> str:
    """As the user would type it from the current folder."""
    if not os.path.isabs(path):
        return path
    try:
        relative = os.path.relpath(path)
    except ValueError:
        return path
    return (
        relative if len(relative) < len(path) and os.path.commonpath([path, os.getcwd()]) != os.sep else path
    )


class Disk:
    def __init__(self) -> None:
        self._changes: dict[str, list[tuple[int, Change]]] = {}
        self._count = 0

    @property
    def is_untouched(self) -> bool:
        return all(
            change.kind == "folder" for changes in self._changes.values() for _, change in changes[-1:]
        )

    def record(self, path: str, change: Change, certain: bool = True) -> None:
        if not certain and change.kind not in ("folder", "add"):
            change = Change("maybe", change.spot)
        self._append(path, change)
        if not is_known(path) and change.kind in ("write", "copy", "maybe"):
            name = os.path.basename(path)
            names = re.escape(name) if is_known(name) and os.path.splitext(name)[1] else None
            self._append(os.path.dirname(known_start(path)), Change("maybe", change.spot, names=names))
        elif change.kind != "remove":
            for parent in list(_upwards(path))[1:]:
                if parent in self._changes or os.path.isdir(parent):
                    break
                self._append(parent, Change("folder", change.spot, is_sure=change.kind != "maybe"))

    def record_anywhere(self, spot: SourceSpan, names: str | None = None) -> None:
        self._append(_ANYWHERE, Change("maybe", spot, names=names))

    def find(self, path: str, before: int | None = None, depth: int = 0) -> Presence:
        fallback = Presence("absent" if is_known(path) else "unknown", path)
        for order, place, change in self._history(path, before):
            below = path[len(place) :].lstrip(os.sep)
            if change.kind == "remove":
                return fallback if fallback.by else Presence("absent", path, change.spot)
            if change.kind == "copy" and depth < _MAX_COPY_CHAIN:
                found = self.find(os.path.normpath(os.path.join(change.source, below)), order, depth + 1)
                if found.state != "absent" or not (fallback.by or os.path.exists(path)):
                    return found._replace(by=found.by or change.spot)
            elif _writes(change, below):
                return Presence("coming", path, change.spot, exact=not below or change.names is not None)
            elif change.kind == "maybe" and fallback.state in ("absent", "empty"):
                if re.fullmatch(change.names or ".*", os.path.basename(path), re.DOTALL):
                    fallback = Presence("maybe", path, change.spot)
            elif change.kind == "folder" and not below and fallback.state == "absent":
                fallback = Presence("empty", path, change.spot)
        return Presence("present", path) if is_known(path) and os.path.exists(path) else fallback

    def is_folder(self, path: str) -> bool:
        found = self.find(path)
        changes = [change for _, change in self._changes.get(path, ()) if change.is_sure]
        made = any(change.kind == "folder" or change.names for change in changes)
        return os.path.isdir(found.path) if found.state == "present" else made and found.state != "absent"

    def _append(self, path: str, change: Change) -> None:
        self._count += 1
        changes = self._changes.setdefault(path, [])
        # A sweep repeats its changes; only the last of a kind can matter.
        if changes and changes[-1][1].kind == change.kind != "copy" and changes[-1][1].names == change.names:
            changes.pop()
        changes.append((self._count, change))

    def _history(self, path: str, before: int | None) -> list[tuple[int, str, Change]]:
        places = dict.fromkeys([*_upwards(path), _ANYWHERE])
        every = [(order, place, change) for place in places for order, change in self._changes.get(place, ())]
        return sorted((entry for entry in every if before is None or entry[0] < before), reverse=True)


def _writes(change: Change, below: str) -> bool:
    if not below:
        return change.kind in ("write", "add")
    return change.kind == "write" and (
        change.names is None or not is_known(below) or re.fullmatch(change.names, below) is not None
    )


def _upwards(path: str) -> Iterator[str]:
    while path:
        yield path
        path, child = os.path.split(path)
        if not child:
            return
