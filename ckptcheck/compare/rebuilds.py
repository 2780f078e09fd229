"""Join the differences that went away when the model was built with other settings."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ckptcheck.compare.differences import (
    Absent,
    LeftOver,
    Renamed,
    Reshaped,
    ShownByRebuild,
    SizeDifference,
    TensorDifference,
)
from ckptcheck.config.setting_names import kind_of, name_of
from ckptcheck.records.causes import FoundSetting, Rebuild
from ckptcheck.records.facts import Fact
from ckptcheck.records.settings import SettingChange


def by_rebuild(
    differences: Sequence[Fact], rebuild: Rebuild, saved: Sequence[SettingChange] = ()
) -> tuple[list[Fact], list[Fact], list[SettingChange]]:
    """The one difference, those that it does not cover, and the `saved` changes that it accounts for."""
    members: list[TensorDifference] = []
    rest: list[Fact] = []
    for difference in differences:
        if not (difference.is_error and isinstance(difference, TensorDifference)):
            rest.append(difference)
            continue
        settled = _settled(difference, rebuild)
        if settled and len(settled) == len(difference.names):
            members.append(difference)
        elif settled and isinstance(difference, Absent | LeftOver):
            members.append(about(difference, settled))
            rest.append(about(difference, [name for name in difference.names if name not in set(settled)]))
        else:
            rest.append(difference)
    if not members:
        return [], rest, []
    changes = [_as_change(setting, saved) for setting in rebuild.settings]
    first, *others = members
    keys = tuple(dict.fromkeys(key for member in members for key in member.keys))
    joined = replace(first, keys=keys).given(ShownByRebuild(changes, others, rebuild))
    # A script may pass a saved setting on under another name.
    values = [(change.was, change.now) for change in changes]
    used = [c for c in saved if c in changes or (c.kind != "computes" and (c.was, c.now) in values)]
    return [joined], rest, used


def about(difference: TensorDifference, names: Sequence[str]) -> TensorDifference:
    return replace(difference, names=names, keys=difference.match.stored(names))


def _settled(difference: TensorDifference, rebuild: Rebuild) -> list[str]:
    match = difference.match
    if isinstance(difference, SizeDifference):
        # A tensor may have another cause on its other axis.
        return [name for name in difference.names if _is_size_settled(name, difference, rebuild)]
    if not isinstance(difference, Absent | LeftOver | Renamed | Reshaped):
        return []
    whole = {name for name, _ in rebuild.settled} - {name for name, _ in rebuild.left}
    return [name for name in difference.names if name in whole or match.stored_name(name) in whole]


def _is_size_settled(name: str, difference: SizeDifference, rebuild: Rebuild) -> bool:
    match = difference.match
    old = match.old[name].shape
    new = match.new[match.pairs.get(name, name)].shape if match.pairs.get(name, name) in match.new else ()
    changed = [axis for axis, sizes in enumerate(zip(old, new, strict=False)) if sizes[0] != sizes[1]]
    own = [axis for axis in changed if old[axis] * difference.now == new[axis] * difference.was]
    return bool(changed) and all((name, axis) in rebuild.settled for axis in own or changed)


def _as_change(setting: FoundSetting, saved: Sequence[SettingChange]) -> SettingChange:
    path = setting.name.split(".")
    for change in saved:
        if (change.setting.rpartition(".")[2], change.was, change.now) == (
            path[-1],
            setting.was,
            setting.now,
        ):
            return change
    name = name_of(path)
    return SettingChange(setting.name, name.word, kind_of(name), setting.was, setting.now, in_model=True)
