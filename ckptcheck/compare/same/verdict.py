"""What the pairs mean: which of them are faults, and which only running the models can judge."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ckptcheck.compare.matching import names_any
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
        is_allowed = any(names_any(glob, pair.names) for glob in globs)
        is_settled = unused is not None and unused.isdisjoint(pair.new)
        kind: type[facts.CopyDifference] | None = None if pair.excuse else _LOSSES.get(pair.how)
        if pair.old in astray and not is_settled:
            kind = facts.NumbersMisplaced
        elif pair.how in LAYOUT_CHANGES and not is_settled:
            is_for_same_code = pair.old == pair.new and has_config and not changes
            if is_allowed or is_for_same_code:
                kind = facts.LayoutChanged
            else:
                open_layouts.append(pair)
        if kind:
            groups.setdefault(facts.NumbersAllowed if is_allowed else kind, []).append(pair)
    differences = [_difference(kind, group, old, new) for kind, group in groups.items()]
    differences += _idle(globs, [*old.tensors, *new.tensors])
    return CopyVerdict(differences, open_layouts, changes if unused is None else [])


def _difference(
    kind: type[facts.CopyDifference], pairs: list[TensorPair], old: Checkpoint, new: Checkpoint
) -> Fact:
    keys = tuple(dict.fromkeys(name for pair in pairs for name in pair.names))
    is_meant = kind is facts.NumbersAllowed
    return kind(new.path, old, new, pairs, keys=keys, severity="note" if is_meant else "error")


def _settings(old: Checkpoint, new: Checkpoint) -> tuple[bool, list[SettingChange]]:
    if not (old.settings and new.settings):
        return False, []
    from ckptcheck.compare.setting_pairs import compare_settings

    comparison = compare_settings(old.settings, new.settings)
    return comparison.shared > 0, comparison.changes


def _idle(globs: Sequence[str], names: Sequence[str]) -> list[Fact]:
    idle = [glob for glob in globs if not names_any(glob, names)]
    if not idle:
        return []
    from ckptcheck.compare.differences import IdleGlob

    return [IdleGlob(None, glob, severity="note") for glob in idle]
