"""The config of `check`: where it is, and what its entries may hold."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from ckptcheck.commands.gate.entries import COMMANDS, COUNT, TEXT, TEXTS, Kind, keys_of
from ckptcheck.files.locate import existing, nearest, without_secrets
from ckptcheck.files.text import read_toml
from ckptcheck.records.errors import CannotCheck
from ckptcheck.records.findings import RULES
from ckptcheck.records.source import Source
from ckptcheck.records.wording import listing

CONFIG_NAME = "ckptcheck.toml"
VERSION = 1


_JUDGING = {
    "ignore": TEXTS,
    "fail_on": Kind('"error" or "warning"', lambda value: value in ("error", "warning")),
}
_SHARED = {"name": TEXT, **_JUDGING}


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
    if COUNT.holds(version) and version != VERSION:
        raise CannotCheck(f"{path} has version {version!r}, and this ckptcheck reads version {VERSION}")
    lists = {name: Kind(f"tables headed [[{name}]]", _is_tables) for name in COMMANDS}
    top = _valid(table, {"version": COUNT, **_JUDGING, **lists}, path)
    entries = [
        _entry(command, given, top, f"{path}: [[{command}]] number {place}")
        for command in top
        if command in COMMANDS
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
    settings = _valid(given, {**keys_of(command), **_SHARED}, where)
    subjects: list[str] = []
    for group in COMMANDS[command].required:
        values = [settings[key] for key in group if settings.get(key)]
        if len(values) != 1:
            raise CannotCheck(f"{where} needs {' or '.join(group)}{', not both' if values else ''}")
        subjects += [values[0]] if isinstance(values[0], str) else values[0]
    settings["ignore"] = [*top.get("ignore", ()), *settings.get("ignore", ())]
    settings.setdefault("fail_on", top.get("fail_on", "error"))
    return Entry(
        command,
        settings.get("name")
        or " ".join([command, *map(without_secrets, subjects[:3]), *settings.get("args", ())]),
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
        settings[key] = [value] if kinds[key].holds is TEXTS.holds and isinstance(value, str) else value
        if not kinds[key].holds(settings[key]):
            raise CannotCheck(f"{where}: {spelled} must be {kinds[key].wanted}")
    for rule in (rule for rule in settings.get("ignore", ()) if rule not in RULES):
        near = nearest(rule, RULES)
        advice = f"the nearest is {near}" if near else "ckptcheck explain lists them"
        raise CannotCheck(f"{where} ignores {rule}, which is not a rule; {advice}")
    return settings
