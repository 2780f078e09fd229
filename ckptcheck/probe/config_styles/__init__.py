"""One file for each way in which a config names a class, with `named_class` and `instantiate`.

Both take all of the config, and the keys that lead to the model's table.
"""

from __future__ import annotations

import importlib
from typing import Any


def table_at(config: Any, keys: list[str]) -> Any:
    for key in keys:
        config = config[key]
    return config


def imported(path: str) -> Any:
    """`package.module.Class`, or a method of that."""
    parent, _, name = path.rpartition(".")
    try:
        return importlib.import_module(path)
    except ModuleNotFoundError as error:
        if not parent or not f"{path}.".startswith(f"{error.name}."):
            raise
        holder = imported(parent)
        if not hasattr(holder, name) and hasattr(holder, "__path__"):
            raise
    return getattr(holder, name)
