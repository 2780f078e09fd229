"""What the probe learned by building a model again, and by looking at a crash."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple


class FoundSetting(NamedTuple):
    name: str
    # The value that gives the checkpoint's shapes, and the script's own.
    was: Any
    now: Any
    # The flag, or the line of a config, that gave the script's value.
    origin: str | None
    # Other settings whose change would give the same shapes.
    rivals: Mapping[str, Any]


class Rebuild(NamedTuple):
    """The model, built with the settings that bring it nearest to the checkpoint."""

    kind: str
    # The file and line of the constructor's call.
    place: str | None
    settings: Sequence[FoundSetting]
    # Settings that go with a width, and that no shape shows.
    unshown: Sequence[str]
    # The tensors and axes that the rebuild made right, and those that are still wrong.
    settled: frozenset[tuple[str, int]]
    left: frozenset[tuple[str, int]]


class AbsentEntry(NamedTuple):
    """A key that the script asked a loaded file for."""

    path: str
    key: str
    place: str
    # The first of the entries that are there, how many there are, and whether all are tensors.
    entries: Sequence[str]
    total: int
    is_bare: bool


def rebuild_of(told: Mapping[str, Any] | None, shown: Callable[[str], str]) -> Rebuild | None:
    if not told:
        return None
    settings = [FoundSetting(**each) for each in told["settings"]]
    settled, left = (frozenset(map(tuple, told[part])) for part in ("settled", "left"))
    place = told["place"] and shown(told["place"])
    return Rebuild(told["kind"], place, settings, told["unshown"], settled, left)


def absent_entry_of(told: Mapping[str, Any] | None, shown: Callable[[str], str]) -> AbsentEntry | None:
    if not told:
        return None
    return AbsentEntry(**{**told, "path": shown(told["path"]), "place": shown(told["place"])})
