"""Where changed settings explain differences of tensors, make one difference of each cause."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from ckptcheck.compare.differences import (
    Absent,
    DueToSettings,
    LeftOver,
    NothingLoads,
    Renamed,
    Reshaped,
    Resized,
    SizeDifference,
    TensorDifference,
)
from ckptcheck.config.setting_names import TENSORS_OF
from ckptcheck.records.facts import Fact
from ckptcheck.records.settings import SettingChange

_NUMBERED = re.compile(r"(^|[._])l?\d+(\.|$|_)")


def explained_by(
    differences: Sequence[Fact], changes: Sequence[SettingChange], model: str
) -> tuple[list[Fact], list[SettingChange]]:
    """The differences with those of one cause joined, and the changes that explain none."""
    unexplained: list[Fact] = []
    groups: list[tuple[list[SettingChange], list[TensorDifference]]] = []
    for difference in differences:
        causes = _causes(difference, changes) if difference.is_error else []
        if not causes or not isinstance(difference, TensorDifference):
            unexplained.append(difference)
            continue
        related = [group for group in groups if any(change in group[0] for change in causes)]
        groups = [group for group in groups if not any(group is other for other in related)]
        known = [change for group in related for change in group[0]]
        members = [member for group in related for member in group[1]]
        groups.append(([*known, *(c for c in causes if c not in known)], [*members, difference]))
    joined = []
    for causes, (first, *others) in groups:
        keys = tuple(dict.fromkeys(key for member in (first, *others) for key in member.keys))
        joined.append(replace(first, keys=keys).given(DueToSettings(causes, model, others)))
    used = [change for causes, _ in groups for change in causes]
    return [*joined, *unexplained], [change for change in changes if change not in used]


def _causes(difference: Fact, changes: Sequence[SettingChange]) -> list[SettingChange]:
    is_one_sided = isinstance(difference, Absent | LeftOver | Renamed)
    if not (is_one_sided or isinstance(difference, SizeDifference | Reshaped | NothingLoads)):
        return []
    # Whatever else differs follows from another network.
    if family := [change for change in changes if change.kind == "family" and not is_preset(change)]:
        return [*family, *(change for change in changes if change not in family)]
    if is_one_sided:
        return [change for change in changes if adds_or_removes(change, difference.keys)]
    if isinstance(difference, Resized):
        return _causes_of_size(difference.was, difference.now, changes)
    if isinstance(difference, SizeDifference):
        return [change for change in changes if _adds_rows(change, difference.now - difference.was)]
    return []


def _adds_rows(change: SettingChange, rows: int) -> bool:
    may_count_rows = change.kind in ("vocabulary", "labels", "size", "width", "unknown")
    return may_count_rows and any(after - before == rows for before, after in _numbers(change))


def _causes_of_size(was: int, now: int, changes: Sequence[SettingChange]) -> list[SettingChange]:
    """The settings whose change bears the closest relation to that of the dimension."""
    sizes = [change for change in changes if change.kind != "layers"]

    def related(holds: Callable[[float, float], bool]) -> list[SettingChange]:
        return [change for change in sizes if any(holds(*numbers) for numbers in _numbers(change))]

    equal = related(lambda before, after: (before, after) == (was, now))
    proportional = related(lambda before, after: was * after == now * before)
    if equal:
        # A width that follows from another is the same cause; a head count that doubled with it is not.
        return [*equal, *(c for c in proportional if c not in equal and c.kind == "width")]
    if proportional:
        return proportional
    shaping = [change for change in changes if change.kind in ("width", "layers", "positions", "size")]
    in_steps = related(lambda before, after: (now - was) % (after - before) == 0)
    if shaping_in_steps := [change for change in in_steps if change in shaping]:
        return shaping_in_steps
    inverse = related(lambda before, after: was * before == now * after)
    return inverse or in_steps or shaping


def is_preset(change: SettingChange) -> bool:
    """`transformer` and `transformer_tiny` are one network with other default sizes."""
    is_name = change.word in ("arch", "model")
    return is_name and str(change.was).split("_")[0] == str(change.now).split("_")[0]


def _numbers(change: SettingChange) -> Iterator[tuple[float, float]]:
    both_lists = isinstance(change.was, list) and isinstance(change.now, list)
    pairs = zip(change.was, change.now, strict=False) if both_lists else [(change.was, change.now)]
    return ((a, b) for a, b in pairs if a != b and {type(a), type(b)} <= {int, float})


def adds_or_removes(change: SettingChange, keys: Sequence[str]) -> bool:
    if _names_their_modules(change, keys):
        return True
    is_longer = isinstance(change.was, list) and isinstance(change.now, list)
    if change.kind == "layers" or (is_longer and len(change.was) != len(change.now)):
        return any(_NUMBERED.search(key) for key in keys)
    words = change.word.split("_")
    patterns = [TENSORS_OF[word] for word in words if word in TENSORS_OF]
    if isinstance(change.was, bool) or isinstance(change.now, bool):
        patterns += [re.escape(word) for word in words if len(word) > 3]
    return bool(patterns) and all(re.search("|".join(patterns), key, re.I) for key in keys)


def _names_their_modules(change: SettingChange, keys: Sequence[str]) -> bool:
    """A list of modules gained or lost those that the tensors belong to."""
    was, now = (
        {str(v) for v in side} if isinstance(side, list) else set() for side in (change.was, change.now)
    )
    modules = [name for name in was ^ now if not name.isdigit()]
    return bool(modules) and all(any(f"{name}." in key for name in modules) for key in keys)
