"""The config of `check`: where it is, and what its entries may hold."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ckptcheck.commands.gate.entries import COMMANDS, GateEntry, keys_of
from ckptcheck.files.locate import existing, nearest, without_secrets
from ckptcheck.files.text import read_toml
from ckptcheck.records.errors import CannotCheck
from ckptcheck.records.option_kinds import COUNT, TEXT, OptionKind, several
from ckptcheck.records.options import JUDGING, options_of
from ckptcheck.records.source import Source
from ckptcheck.records.wording import listing

CONFIG_NAME = "ckptcheck.toml"
VERSION = 1


class _EntryTables(OptionKind):
    def __init__(self, command: str) -> None:
        self.wanted = f"tables headed [[{command}]]"

    def holds(self, value: Any) -> bool:
        return isinstance(value, list) and all(isinstance(item, dict) for item in value)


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


def read_entries(path: str) -> list[GateEntry]:
    source = existing(path)
    table = _table(source) or {}
    version = table.get("version", VERSION)
    if COUNT.holds(version) and version != VERSION:
        raise CannotCheck(f"{path} has version {version!r}, and this ckptcheck reads version {VERSION}")
    judging = {one.gate_key: one.kind for one in JUDGING.values()}
    lists = {name: _EntryTables(name) for name in COMMANDS}
    top = _valid(table, {"version": COUNT, **judging, **lists}, path)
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


def _entry(command: str, table: Mapping[str, Any], top: Mapping[str, Any], where: str) -> GateEntry:
    settings = _valid(table, {**keys_of(command), "name": TEXT}, where)
    subjects: list[str] = []
    for group in COMMANDS[command].required:
        present = [key for key in group if settings.get(key)]
        if len(present) != 1:
            raise CannotCheck(f"{where} needs {' or '.join(group)}{', not both' if present else ''}")
        # As it is written, so that the name holds no home folder.
        subjects += several(table[present[0]])
    subjects += several(table.get("target", ()))
    name = " ".join([command, *map(without_secrets, subjects[:3]), *settings.get("args", ())])
    settings["ignore"] = (*top.get("ignore", ()), *settings.get("ignore", ()))
    settings.setdefault("fail_on", top.get("fail_on", JUDGING["fail_on"].default))
    fields = {one.gate_key: field for field, one in options_of(command).items()}
    given = {fields.get(key, key): value for key, value in settings.items()}
    return GateEntry(command, settings.get("name", name), given)


def _valid(table: Mapping[str, Any], kinds: Mapping[str, OptionKind], where: str) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    for spelled, value in table.items():
        key = spelled.replace("-", "_")
        if key not in kinds:
            near = nearest(key, kinds)
            advice = f"the nearest is {near}" if near else f"the keys are {listing(kinds, len(kinds))}"
            raise CannotCheck(f"{where} has the unknown key {spelled}; {advice}")
        if key in settings:
            raise CannotCheck(f"{where} has {key} twice")
        if not kinds[key].holds(value):
            raise CannotCheck(f"{where}: {spelled} must be {kinds[key].wanted}")
        try:
            settings[key] = kinds[key].from_config(value)
        except ValueError as error:
            raise CannotCheck(f"{where}: in {spelled}, {error}") from None
    return settings
