"""Look into nested settings, wherever their authors put a value."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Mapping
from typing import Any, Literal, NamedTuple

SettingKind = Literal[
    "training",  # no bearing on the weights
    "family",  # which network is built
    "layers",
    "width",
    "vocabulary",
    "labels",
    "positions",  # a size only where positions are learned
    "computes",  # may change the outputs and no shape
    "size",  # a size of something, perhaps of the model
    "unknown",
]
# What the configs of transformers call the width of the hidden states.
HIDDEN_SIZE_NAMES = ("hidden_size", "d_model", "n_embd")
# Most values are of these types, and the test for a Mapping is slow.
_SCALARS = frozenset({str, int, float, bool, list, type(None)})


def leaves(settings: Mapping[str, Any]) -> Iterator[tuple[tuple[str, ...], Any]]:
    """Each value that is not a table, with its path, shallowest first."""
    waiting: deque[tuple[tuple[str, ...], Mapping[str, Any]]] = deque([((), settings)])
    while waiting:
        path, table = waiting.popleft()
        for name, value in table.items():
            if type(value) not in _SCALARS and isinstance(value, Mapping):
                waiting.append(((*path, str(name)), value))
            else:
                yield (*path, str(name)), value


def setting(settings: Mapping[str, Any], name: str) -> Any:
    """The shallowest value of that name that is set, or None."""
    tables = [settings]
    for table in tables:
        if (value := table.get(name)) is not None and not isinstance(value, Mapping):
            return value
        tables += [v for v in table.values() if type(v) not in _SCALARS and isinstance(v, Mapping)]
    return None


class SettingChange(NamedTuple):
    """`setting` is spelled as the target spells it."""

    setting: str
    word: str
    kind: SettingKind
    was: Any
    now: Any
    # Whether `kind` comes from an exact name, and is no guess.
    is_known: bool = True
    # Whether it stands in the model's own config.
    in_model: bool = False
    # The file that holds the old value, where that is not the checkpoint.
    saved_in: str | None = None
    # Whether the old value is a number that no unchanged setting has too.
    is_only_source: bool = False
    # Where the new value is set, if more is known of that than the target.
    set_in: str | None = None


class SavedConfig(NamedTuple):
    """Settings that a run saved apart from the checkpoint's own table. With no `path`, in the same file."""

    values: Mapping[str, Any]
    path: str | None = None


class SettingsComparison(NamedTuple):
    shared: int
    changes: list[SettingChange]
    # The target's settings that may describe the model: those that met no saved one, and how many did.
    unmatched: list[str]
    of_the_model: int
    # The paths of those that differ, or met a value in the checkpoint itself. A file may be a later run's.
    settled: frozenset[tuple[str, ...]]
    # The files beside the checkpoint that gave saved values.
    saved_in: tuple[str, ...]
