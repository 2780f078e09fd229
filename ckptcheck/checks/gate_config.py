"""The config of `check`: where it is, and what its entries may hold."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from ckptcheck.files.locate import existing, nearest
from ckptcheck.files.text import read_toml
from ckptcheck.records.errors import CannotCheck
from ckptcheck.records.findings import RULES
from ckptcheck.records.source import Source
from ckptcheck.records.wording import listing

CONFIG_NAME = "ckptcheck.toml"
VERSION = 1


class Kind(NamedTuple):
    wanted: str
    holds: Callable[[Any], bool]


def _is_texts(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, str) and "\0" not in item for item in value)


TEXT = Kind("text in quotes", lambda value: _is_texts([value]) and value != "")
TEXTS = Kind("a list of texts in quotes", _is_texts)
SWITCH = Kind("true or false", lambda value: isinstance(value, bool))
COUNT = Kind("a whole number above 0", lambda value: type(value) is int and value > 0)
TABLE = Kind("a table such as { name = 1 }", lambda value: isinstance(value, dict))
LIMITS = Kind(
    'a table such as { labels = 5, tags = "tags.txt" }',
    lambda value: isinstance(value, dict) and all(type(limit) in (int, str) for limit in value.values()),
)

_JUDGING = {
    "ignore": TEXTS,
    "fail_on": Kind('"error" or "warning"', lambda value: value in ("error", "warning")),
}
_SHARED = {"name": TEXT, **_JUDGING}
_FITTING = {"key": TEXT, "old_vocab": TEXT, "allow": TEXTS, "python": TEXT}

KEYS: Mapping[str, Mapping[str, Kind]] = {
    "inspect": {"checkpoint": TEXT, "key": TEXT, "values": SWITCH},
    "diff": {
        "checkpoint": TEXT,
        "target": TEXT,
        **_FITTING,
        "values": SWITCH,
        "resume": SWITCH,
        "world_size": COUNT,
        "base": TEXT,
        "class": TEXT,
        "arg": TABLE,
        "flags": TEXTS,
    },
    "vocab": {
        "paths": TEXTS,
        "checkpoint": TEXT,
        "key": TEXT,
        "old_vocab": TEXT,
        "field": LIMITS,
        "dtype": TEXT,
    },
    "launch": {"script": TEXT, "args": TEXTS, "command": TEXTS, "cwd": TEXT, **_FITTING},
}
# An entry needs exactly one key of each group.
_REQUIRED: Mapping[str, list[tuple[str, ...]]] = {
    "inspect": [("checkpoint",)],
    "diff": [("checkpoint",), ("target",)],
    "vocab": [("paths",)],
    "launch": [("script", "command")],
}


class Entry(NamedTuple):
    command: str
    name: str
    settings: Mapping[str, Any]


def find_config() -> str:
    """The nearest config in this folder or above it, as far as the top of the repository."""
    for folder in (Path.cwd(), *Path.cwd().parents):
        if path := holds_config(folder):
            return path
        if (folder / ".git").exists():
            break
    raise CannotCheck(
        f"there is no {CONFIG_NAME} or [tool.ckptcheck] here or above; ckptcheck init writes one"
    )


def holds_config(folder: Path) -> str | None:
    own, shared = (Source(os.path.relpath(folder / name)) for name in (CONFIG_NAME, "pyproject.toml"))
    if own.is_file():
        return own.path
    return shared.path if shared.is_file() and _table(shared) is not None else None


def read_entries(path: str) -> list[Entry]:
    source = existing(path)
    table = _table(source) or {}
    version = table.get("version", VERSION)
    if version != VERSION or type(version) is not int:
        raise CannotCheck(f"{path} has version {version!r}, and this ckptcheck reads version {VERSION}")
    lists = {name: Kind(f"tables headed [[{name}]]", _is_tables) for name in KEYS}
    top = _valid(table, {"version": COUNT, **_JUDGING, **lists}, path)
    entries = [
        _entry(command, given, top, f"{path}: [[{command}]] number {place}")
        for command in top
        if command in KEYS
        for place, given in enumerate(top[command], 1)
    ]
    if not entries:
        raise CannotCheck(
            f"{path} lists no checks; add a [[diff]], [[vocab]], [[launch]] or [[inspect]] entry"
        )
    return entries


def _table(source: Source) -> Mapping[str, Any] | None:
    document = read_toml(source)
    tools = document.get("tool")
    nested = tools.get("ckptcheck") if isinstance(tools, dict) else None
    if source.name == "pyproject.toml" or (isinstance(nested, dict) and list(document) == ["tool"]):
        return nested if isinstance(nested, dict) else None
    return document


def _is_tables(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, dict) for item in value)


def _entry(command: str, given: Mapping[str, Any], top: Mapping[str, Any], where: str) -> Entry:
    settings = _valid(given, {**KEYS[command], **_SHARED}, where)
    subjects: list[str] = []
    for group in _REQUIRED[command]:
        values = [settings[key] for key in group if settings.get(key)]
        if len(values) != 1:
            raise CannotCheck(f"{where} needs {' or '.join(group)}{', not both' if values else ''}")
        subjects += [values[0]] if isinstance(values[0], str) else values[0]
    settings["ignore"] = [*top.get("ignore", ()), *settings.get("ignore", ())]
    settings.setdefault("fail_on", top.get("fail_on", "error"))
    return Entry(
        command,
        settings.get("name") or " ".join([command, *subjects[:3], *settings.get("args", ())]),
        settings,
    )


def _valid(given: Mapping[str, Any], kinds: Mapping[str, Kind], where: str) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    for spelled, value in given.items():
        key = spelled.replace("-", "_")
        if key not in kinds:
            near = nearest(key, kinds)
            advice = f"the nearest is {near}" if near else f"the keys are {listing(kinds, len(kinds))}"
            raise CannotCheck(f"{where} has the unknown key {spelled}; {advice}")
        if key in settings:
            raise CannotCheck(f"{where} has {key} twice")
        settings[key] = [value] if kinds[key] is TEXTS and isinstance(value, str) else value
        if not kinds[key].holds(settings[key]):
            raise CannotCheck(f"{where}: {spelled} must be {kinds[key].wanted}")
    for rule in (rule for rule in settings.get("ignore", ()) if rule not in RULES):
        near = nearest(rule, RULES)
        advice = f"the nearest is {near}" if near else "ckptcheck explain lists them"
        raise CannotCheck(f"{where} ignores {rule}, which is not a rule; {advice}")
    return settings
