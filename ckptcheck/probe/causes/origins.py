"""The flag or the line of a config that gave a setting its value."""

from __future__ import annotations

import re
import sys
from typing import Any

from ..named_files import config_lines
from ..patching import Function, after_import, around

# The flag and the value as it was parsed, by the setting's name.
_flags: dict[str, tuple[str, Any]] = {}


def install() -> None:
    after_import("argparse", lambda module: around(module.ArgumentParser, "parse_known_args")(_parse))


def origin(name: str, value: Any) -> str | None:
    """Only where both the name and the value agree, and in one place."""
    overrides = [] if name in _flags else _overrides(name, value)
    if overrides:
        # An override is laid over every config.
        return overrides[0] if len(overrides) == 1 else None
    places = []
    if name in _flags and _flags[name][1] == value:
        places.append(_flags[name][0])
    spelled = r"\s*".join(map(re.escape, re.findall(r"[\w.]+|\S", str(value))))
    entry = re.compile(rf"(?<![\w.]){re.escape(name)}[\"']?\s*[:=]\s*[\"']?{spelled}(?![\w.])", re.I)
    places += [f"{path}:{number}" for path, number, line in config_lines() if entry.search(line)]
    return places[0] if len(places) == 1 else None


def _overrides(name: str, value: Any) -> list[str]:
    """The keys of words such as `model.width=8` and `--width=8`, which the script reads without argparse."""
    pairs = (word.partition("=") for word in getattr(sys, "argv", ())[1:])
    return [
        key.lstrip("+")
        for key, _, text in pairs
        if key.lstrip("+-").rpartition(".")[2] == name and _squeezed(text) == _squeezed(str(value))
    ]


def _squeezed(text: str) -> str:
    return text.replace(" ", "").lower()


def _parse(original: Function, parser: Any, *args: Any, **kwargs: Any) -> Any:
    namespace, rest = original(parser, *args, **kwargs)
    for action in parser._actions:
        value = getattr(namespace, action.dest, None)
        if action.option_strings and isinstance(value, (int, float, str, list)):
            _flags[action.dest] = max(action.option_strings, key=len), value
    return namespace, rest
