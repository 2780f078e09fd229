"""Explain the restores of a dry run as `diff` would."""

from __future__ import annotations

import math
from collections.abc import Sequence

from ckptcheck.compare.comparison import compare
from ckptcheck.compare.converting import with_conversions
from ckptcheck.compare.differences import Absent
from ckptcheck.compare.matching import Match, match_tensors
from ckptcheck.compare.new_modules import with_new_modules
from ckptcheck.compare.run import restores as run_restores
from ckptcheck.frameworks import conventions_of
from ckptcheck.records.facts import Fact
from ckptcheck.records.log import Log
from ckptcheck.records.run import Restore
from ckptcheck.records.scripts import DryRun
from ckptcheck.records.wording import count


def explain_restores(trace: DryRun, allow: tuple[str, ...], log: Log) -> None:
    told: set[tuple[type, tuple[str, ...], str]] = set()
    for restore, filled_in_all in run_restores.decisive(trace.restores):
        if not restore.error:
            log.check(_share(restore))
        if run_restores.is_whole(restore):
            continue
        # The base was filled before it was wrapped, as another model.
        base = run_restores.base_of_adapter(restore) if trace.pretrained else frozenset()
        rebuild = trace.rebuilds[restore.model, restore.site]
        checkpoint, target = run_restores.sides(restore, filled_in_all | base, rebuild)
        for fact in _differences(match_tensors(conventions_of(checkpoint), target, allow), restore, trace):
            if restore.by_own_loader and not isinstance(fact, run_restores.BY_NAME):
                continue
            if isinstance(fact, Absent) and target.optional.issuperset(fact.keys):
                continue
            # Each shard of a model, and each copy of it, would say the same.
            cause = (type(fact), fact.keys, restore.kind)
            if cause not in told:
                told.add(cause)
                log.add(run_restores.as_it_happened(fact, restore, trace.pretrained))


def _differences(match: Match, restore: Restore, trace: DryRun) -> Sequence[Fact]:
    if restore.by_own_loader:
        return compare(match).differences
    differences = compare(with_conversions(match) if match.may_need_conversion else match).differences
    if restore.strict and restore.error:
        return differences
    is_unseen = restore.error or (trace.failed and not trace.trained)
    return with_new_modules(differences, None if is_unseen else trace.trained.get(restore.model, ()))


def _share(restore: Restore) -> str:
    filled = run_restores.filled(restore)
    total = sum(tensor.elements for tensor in restore.expected.values())
    percent = math.floor(100 * sum(restore.expected[name].elements for name in filled) / max(total, 1))
    tensors = f"{len(filled)} of {count(len(restore.expected), 'tensor')}"
    origin = restore.path or "a state dict"
    return f"{restore.loader}: {origin} filled {tensors} of {restore.kind}, {percent}% of its values"
