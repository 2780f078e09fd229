"""Look into nested settings, wherever their authors put a value."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Mapping
from typing import Any


def leaves(settings: Mapping[str, Any]) -> Iterator[tuple[tuple[str, ...], Any]]:
    """Each value that is not a table, with its path, shallowest first."""
    waiting: deque[tuple[tuple[str, ...], Mapping[str, Any]]] = deque([((), settings)])
    while waiting:
        path, table = waiting.popleft()
        for name, value in table.items():
            if isinstance(value, Mapping):
                waiting.append(((*path, str(name)), value))
            else:
                yield (*path, str(name)), value


def setting(settings: Mapping[str, Any], name: str) -> Any:
    """The shallowest value of that name that is set, or None."""
    return next((value for path, value in leaves(settings) if path[-1] == name and value is not None), None)
