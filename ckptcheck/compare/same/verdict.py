"""What the pairs mean: which of them are faults, and which only running the models can judge."""

from __future__ import annotations

from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from ckptcheck.compare.same import facts
from ckptcheck.compare.same.names import misplaced
from ckptcheck.records.checkpoint import Checkpoint
from ckptcheck.records.facts import Fact
from ckptcheck.records.sameness import LAYOUT_CHANGES, TensorPair
from ckptcheck.records.settings import SettingChange

_LOSSES = {"changed": facts.NumbersChanged, "lost": facts.NumbersLost, "new": facts.NumbersAdded}


class CopyVerdict(NamedTuple):
    differences: list[Fact]
    # Changes that are right if the new model's code expects them.
    open_layouts: list[TensorPair]
    open_settings: list[SettingChange]


def judge(
    old: Checkpoint,
    new: Checkpoint,
    pairs: Sequence[TensorPair],
    globs: Sequence[str],
    unused: frozenset[str] | None,
) -> CopyVerdict:
    """`unused` is given where the outputs agree, and has the tensors of NEW that had no part in them."""
    has_config, changes = _settings(old, new)
    astray = {pair.old for pair in misplaced(pairs, old.tensors, new.tensors)}
    groups: dict[type[facts.CopyDifference], list[TensorPair]] = {}
    open_layouts = []
    for pair in pairs:
        kind: type[facts.CopyDifference] | None = None if pair.excuse else _LOSSES.get(pair.how)
        is_allowed = any(name == glob or fnmatchcase(name, glob) for glob in globs for name in pair.names)
        is_settled = unused is not None and unused.isdisjoint(pair.new)
        if pair.old in astray and not is_settled:
            kind = facts.NumbersMisplaced
        elif pair.how in LAYOUT_CHANGES and not is_settled:
            if is_allowed or (pair.old == pair.new and has_config and not changes):
                kind = facts.LayoutChanged
            else:
                open_layouts.append(pair)
        if kind:
            groups.setdefault(facts.NumbersAllowed if is_allowed else kind, []).append(pair)
    differences: list[Fact] = []
    for kind, group in groups.items():
        keys = tuple(dict.fromkeys(name for pair in group for name in pair.names))
        is_meant = kind is facts.NumbersAllowed
        differences.append(
            kind(new.path, old, new, group, keys=keys, severity="note" if is_meant else "error")
        )
    differences += _idle(globs, [*old.tensors, *new.tensors])
    return CopyVerdict(differences, open_layouts, changes if unused is None else [])


def _settings(old: Checkpoint, new: Checkpoint) -> tuple[bool, list[SettingChange]]:
    if not (old.settings and new.settings):
        return False, []
    from ckptcheck.compare.setting_pairs import compare_settings

    comparison = compare_settings(old.settings, new.settings)
    return comparison.shared > 0, comparison.changes


def _idle(globs: Sequence[str], names: Sequence[str]) -> list[Fact]:
    idle = [glob for glob in globs if not any(name == glob or fnmatchcase(name, glob) for name in names)]
    if not idle:
        return []
    from ckptcheck.compare.differences import IdleGlob

    return [IdleGlob(None, glob, severity="note") for glob in idle]
