"""Match two sets of settings across spellings and nesting, and list those that differ."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from ckptcheck.config.references import resolved
from ckptcheck.config.setting_names import Name, canonical, kind_of, name_of
from ckptcheck.config.setting_values import is_open, is_path, same_value
from ckptcheck.records.settings import SettingChange, SettingsComparison, leaves


class Setting(NamedTuple):
    path: tuple[str, ...]
    name: Name
    value: Any


def compare_settings(old: Mapping[str, Any], new: Mapping[str, Any]) -> SettingsComparison:
    olds, news = _entries(old), _entries(new)
    pairs = list(_pairs(olds, news))
    changes: dict[tuple[str, str, str], SettingChange] = {}
    for was, now in pairs:
        if was.value != now.value and (change := _change(was, now)):
            changes.setdefault((canonical(_full(now.name)), repr(was.value), repr(now.value)), change)
    paired = {now.path for _, now in pairs if not is_open(now.value)}
    unmatched = [
        _label(entry)
        for entry in news
        if entry.path not in paired and kind_of(entry.name) in ("layers", "width", "computes")
    ]
    return SettingsComparison(len(paired), list(changes.values()), unmatched)


def _entries(settings: Mapping[str, Any]) -> list[Setting]:
    found = (
        Setting(path, name_of(path), resolved(settings, path, value)) for path, value in leaves(settings)
    )
    return [entry for entry in found if entry.name.about != "foreign"]


def _full(name: Name) -> str:
    return "_".join((*name.scope, name.word))


def _pairs(olds: list[Setting], news: list[Setting]) -> Iterator[tuple[Setting, Setting]]:
    """Surest first: the same path, the same words, other spellings, and then a name that is unique."""
    keys: tuple[Callable[[Setting], object], ...] = (
        lambda entry: entry.path,
        lambda entry: _full(entry.name),
        lambda entry: canonical(_full(entry.name)),
        lambda entry: canonical(entry.name.word),
    )
    for step, key in enumerate(keys):
        old_cells, new_cells = _cells(olds, key), _cells(news, key)
        found: list[tuple[Setting, Setting]] = []
        for value in new_cells.keys() & old_cells.keys():
            was, now = old_cells[value], new_cells[value]
            if step < 2:
                best = min(was, key=lambda entry: (entry.name.about != "model", "model" not in entry.path))
                found += [(best, entry) for entry in now]
            elif step == 2 and len(was) == 1:
                found += [(was[0], entry) for entry in now]
            elif len(was) == len(now) == 1 and _may_be_one(was[0].name, now[0].name):
                found.append((was[0], now[0]))
        order = {entry.path: place for place, entry in enumerate(news)}
        yield from sorted(found, key=lambda pair: order[pair[1].path])
        old_done, new_done = {was.path for was, _ in found}, {now.path for _, now in found}
        olds = [entry for entry in olds if entry.path not in old_done]
        news = [entry for entry in news if entry.path not in new_done]


def _cells(entries: list[Setting], key: Callable[[Setting], object]) -> dict[object, list[Setting]]:
    cells = defaultdict(list)
    for entry in entries:
        cells[key(entry)].append(entry)
    return cells


def _may_be_one(one: Name, other: Name) -> bool:
    """The encoder's depth is not the decoder's, but either may be the only depth of a flat config."""
    return set(one.scope) <= set(other.scope) or set(other.scope) <= set(one.scope)


def _change(was: Setting, now: Setting) -> SettingChange | None:
    if is_open(now.value) or is_open(was.value) or is_path(was.value) or is_path(now.value):
        return None
    kind = kind_of(now.name._replace(about="model") if was.name.about == "model" else now.name)
    if kind == "training" or same_value(*_in_order(was.value, now.value, now.name.word)):
        return None
    if kind == "family" and not (isinstance(was.value, str) and isinstance(now.value, str)):
        kind = "unknown"
    return SettingChange(_label(now), canonical(now.name.word), kind, was.value, now.value)


def _in_order(was: Any, now: Any, word: str) -> tuple[Any, Any]:
    is_set = word.endswith("modules") and isinstance(was, list) and isinstance(now, list)
    return (sorted(was, key=str), sorted(now, key=str)) if is_set else (was, now)


def _label(entry: Setting) -> str:
    """The name alone, with as much of its path as tells it from a namesake."""
    named = [part for part in entry.path[:-1] if name_of((part, "x")).scope]
    is_selector = name_of(entry.path[-1:]).word != entry.name.word
    return ".".join(entry.path[-2:] if is_selector and not named else (*named, entry.path[-1]))
