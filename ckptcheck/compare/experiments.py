"""Attribute differences to the settings that, when put back, were seen to change those very tensors."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ckptcheck.compare.differences import (
    Absent,
    DueToSettings,
    LeftOver,
    Renamed,
    Reshaped,
    SizeDifference,
    TensorDifference,
)
from ckptcheck.records.facts import Fact
from ckptcheck.records.model import Experiment, Model
from ckptcheck.records.settings import SettingChange


def by_experiment(
    differences: Sequence[Fact], model: Model
) -> tuple[list[Fact], list[Fact], list[SettingChange]]:
    """One difference for each cause, the differences that no experiment moved, and the causes."""
    unexplained: list[Fact] = []
    groups: list[tuple[set[int], list[TensorDifference]]] = []
    for difference in differences:
        if not (difference.is_error and isinstance(difference, TensorDifference)):
            unexplained.append(difference)
            continue
        causes = {place for place, each in enumerate(model.experiments) if _moves(each, difference)}
        if not causes:
            unexplained.append(difference)
            continue
        related = [group for group in groups if group[0] & causes]
        groups = [group for group in groups if not group[0] & causes]
        members = [member for group in related for member in group[1]]
        groups.append((causes.union(*(group[0] for group in related)), [*members, difference]))
    joined: list[Fact] = []
    used: list[SettingChange] = []
    for places, (first, *others) in groups:
        changes = [model.experiments[place].change for place in sorted(places)]
        keys = tuple(dict.fromkeys(key for member in (first, *others) for key in member.keys))
        joined.append(replace(first, keys=keys).given(DueToSettings(changes, model.path, others)))
        used += changes
    return joined, unexplained, used


def _moves(experiment: Experiment, difference: TensorDifference) -> bool:
    match, shapes = difference.match, experiment.shapes
    if isinstance(difference, Absent):
        return any(name not in shapes for name in difference.names)
    if isinstance(difference, LeftOver | Renamed):
        return any(name in shapes for name in difference.names)
    if not isinstance(difference, SizeDifference | Reshaped):
        return False
    for name in (name for name in difference.names if match.pairs.get(name) in shapes):
        old, new, tried = match.old[name].shape, match.new[match.pairs[name]].shape, shapes[match.pairs[name]]
        if isinstance(difference, Reshaped) or not len(old) == len(new) == len(tried):
            if tried != new:
                return True
        # A tensor may have another cause on its other axis.
        elif any(
            (a, b) == (difference.was, difference.now) and b != c
            for a, b, c in zip(old, new, tried, strict=True)
        ):
            return True
    return False
