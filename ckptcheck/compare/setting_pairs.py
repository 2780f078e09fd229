"""Match two sets of settings across spellings and nesting, and list those that differ."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from ckptcheck.config.references import resolved
from ckptcheck.config.setting_names import Name, canonical, kind_of, known_kind, name_of
from ckptcheck.config.setting_values import is_open, is_path, same_value
from ckptcheck.formats.model_config import is_own_config
from ckptcheck.records.settings import SavedConfig, SettingChange, SettingsComparison, leaves

# Tables in which an entry that is left out is unset, and not at some default.
_FULL_TABLES = ("alpha_pattern", "rank_pattern", "rope_scaling", "rope_parameters")


class Setting(NamedTuple):
    path: tuple[str, ...]
    name: Name
    value: Any
    # The file that it was saved in, where that is not the checkpoint.
    file: str | None = None
    # For one of the target's, where it is set.
    set_in: str | None = None


def compare_settings(
    old: Mapping[str, Any],
    new: Mapping[str, Any],
    is_built: bool = False,
    further: Sequence[SavedConfig] = (),
    set_in: Mapping[tuple[str, ...], str] | None = None,
) -> SettingsComparison:
    """`is_built` says that `new` is what a model was built with. `further` fills in what `old` lacks.

    `set_in` says where each setting of `new` is set.
    """
    saved = _saved_entries(old, further)
    olds, news = _not_foreign(saved), _not_foreign(settings_in(new))
    if set_in:
        news = [entry._replace(set_in=set_in.get(entry.path)) for entry in news]
    pairs = [pair for pair in _pairs(olds, news) if not any(is_open(each.value) for each in pair)]

    # A setting that one side gives, and the other leaves unset, is a pair too.
    lone_olds = _without(olds, [was for was, _ in pairs])
    lone_news = _without(news, [now for _, now in pairs])
    tables = [old, *(config.values for config in further)]
    pairs += [(_unset(now), now) for now in lone_news if any(_is_unset_in(table, now) for table in tables)]
    pairs += [(was, _unset(was)) for was in lone_olds if _is_unset_in(new, was)]

    met = {now.path: now for _, now in pairs}
    unmatched = [entry for entry in news if entry.path not in met and _may_describe_model(entry)]
    unmatched.sort(key=lambda entry: (kind_of(entry.name) == "unknown", entry.name.about != "model"))
    settled = [now.path for was, now in pairs if was.file is None or not same_value(was.value, now.value)]
    return SettingsComparison(
        shared=len(met),
        changes=_changes(pairs, saved, is_own_config(old), is_built or is_own_config(new)),
        unmatched=[".".join(entry.path) for entry in unmatched],
        of_the_model=sum(map(_may_describe_model, met.values())),
        settled=frozenset(settled),
        saved_in=tuple(dict.fromkeys(was.file for was, _ in pairs if was.file)),
    )


def _not_foreign(entries: Sequence[Setting]) -> list[Setting]:
    return [entry for entry in entries if entry.name.about != "foreign"]


def _saved_entries(old: Mapping[str, Any], further: Sequence[SavedConfig]) -> list[Setting]:
    saved = settings_in(old)
    for config in further:
        names = {_full(entry.name) for entry in _not_foreign(saved)}
        saved += [
            entry for entry in settings_in(config.values, config.path) if _full(entry.name) not in names
        ]
    return saved


def _changes(
    pairs: Sequence[tuple[Setting, Setting]], saved: Sequence[Setting], is_old_own: bool, is_new_own: bool
) -> list[SettingChange]:
    """One for each setting, however often it is spelled. A side is own if it describes only the model."""
    differing = [(was, now) for was, now in pairs if was.value != now.value]
    kept = _numbers_in(_without(_not_foreign(saved), [was for was, _ in differing]))
    # fairseq copies every flag into its model's table.
    of_the_run = {entry.name.word for entry in saved if entry.name.about in ("run", "foreign")}
    changes: dict[tuple[str, str, str], SettingChange] = {}
    for was, now in differing:
        in_model = is_old_own or is_new_own or "model" in (was.name.about, now.name.about)
        is_copied = was.name.word in of_the_run and now.name.about != "model" and not is_old_own
        if change := _change(was, now, in_model and not is_copied):
            change = change._replace(is_only_source=type(was.value) is int and was.value not in kept)
            changes.setdefault((canonical(_full(now.name)), repr(was.value), repr(now.value)), change)
    return list(changes.values())


def settings_in(settings: Mapping[str, Any], file: str | None = None) -> list[Setting]:
    return [
        Setting(path, name_of(path), resolved(settings, path, value), file)
        for path, value in leaves(settings)
    ]


def _numbers_in(entries: list[Setting]) -> set[int]:
    """Those that could be sizes of the model. A pickled module's own attributes only repeat its shapes."""
    values = (e.value for e in entries if "_modules" not in e.path and kind_of(e.name) != "training")
    return {n for value in values for n in (value if isinstance(value, list) else [value]) if type(n) is int}


def _without(entries: list[Setting], taken: list[Setting]) -> list[Setting]:
    paths = {entry.path for entry in taken}
    return [entry for entry in entries if entry.path not in paths]


def _unset(entry: Setting) -> Setting:
    return entry._replace(value=None)


def _is_unset_in(other: Mapping[str, Any], entry: Setting) -> bool:
    """Whether the other side has this entry's table, and says that it holds no such entry."""
    if is_open(entry.value):
        return False
    table: Any = other
    for part in entry.path[:-1]:
        if not isinstance(table, Mapping) or part not in table:
            return False
        table = table[part]
        if table is None or table == {}:
            # An empty table for the whole model leaves every setting to the code.
            return name_of((part, "x")).about != "model"
    is_listed_in_full = len(entry.path) > 1 and entry.path[-2] in _FULL_TABLES
    return is_listed_in_full and isinstance(table, Mapping) and entry.path[-1] not in table


def _may_describe_model(entry: Setting) -> bool:
    kind = kind_of(entry.name)
    return kind != "training" and (kind == "family" or is_open(entry.value) or not is_path(entry.value))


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
                best = min(was, key=lambda entry: (entry.name.about == "run", "model" not in entry.path))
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


def _change(was: Setting, now: Setting, in_model: bool) -> SettingChange | None:
    name = now.name
    if name.about == "run" and was.name.about != "run":
        name = name._replace(about=was.name.about)
    if in_model and name.about == "any":
        name = name._replace(about="model")
    kind, is_known = kind_of(name), known_kind(name) is not None
    if kind == "training" or same_value(*_in_order(was.value, now.value, name.word)):
        return None
    values = (was.value, now.value)
    if any(map(is_path, values)) and all(value is None or isinstance(value, str) for value in values):
        if kind != "family" and name.word != "target_modules":
            return None
        # It may be a name on the hub, or the same network in another folder.
        kind, is_known, in_model = "unknown", False, False
    if kind == "family" and not all(isinstance(value, str) for value in values):
        kind, is_known = "unknown", False
    return SettingChange(
        label_of(now),
        canonical(name.word),
        kind,
        was.value,
        now.value,
        is_known,
        in_model,
        saved_in=was.file,
        set_in=now.set_in,
    )


def _in_order(was: Any, now: Any, word: str) -> tuple[Any, Any]:
    is_set = word.endswith("modules") and isinstance(was, list) and isinstance(now, list)
    return (sorted(was, key=str), sorted(now, key=str)) if is_set else (was, now)


def label_of(entry: Setting) -> str:
    """The name alone, with as much of its path as tells it from a namesake."""
    named = [part for part in entry.path[:-1] if name_of((part, "x")).scope]
    is_selector = name_of(entry.path[-1:]).word != entry.name.word
    return ".".join(entry.path[-2:] if is_selector and not named else (*named, entry.path[-1]))
