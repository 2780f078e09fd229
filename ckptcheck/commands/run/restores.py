"""Explain the restores of a dry run as `diff` would."""

from __future__ import annotations

import math

from ckptcheck.compare.comparison import compare
from ckptcheck.compare.differences import Absent
from ckptcheck.compare.matching import match_tensors
from ckptcheck.compare.run import restores as run_restores
from ckptcheck.frameworks import conventions_of
from ckptcheck.records.log import Log
from ckptcheck.records.run import Restore, Trace
from ckptcheck.records.wording import count


def explain_restores(trace: Trace, allow: tuple[str, ...], log: Log) -> None:
    told: set[tuple[type, tuple[str, ...], str]] = set()
    for restore, filled_in_all in run_restores.decisive(trace.restores):
        if not restore.error:
            log.check(_share(restore))
        if run_restores.is_whole(restore):
            continue
        # The base was filled before it was wrapped, as another model.
        base = run_restores.base_of_adapter(restore) if trace.pretrained else frozenset()
        checkpoint, target = run_restores.sides(restore, filled_in_all | base)
        for fact in compare(match_tensors(conventions_of(checkpoint), target, allow)).differences:
            if restore.by_own_loader and not isinstance(fact, run_restores.BY_NAME):
                continue
            if isinstance(fact, Absent) and target.optional.issuperset(fact.keys):
                continue
            # Each shard of a model, and each copy of it, would say the same.
            cause = (type(fact), fact.keys, restore.kind)
            if cause not in told:
                told.add(cause)
                log.add(run_restores.as_it_happened(fact, restore, trace.pretrained))


def _share(restore: Restore) -> str:
    filled = run_restores.filled(restore)
    total = sum(tensor.elements for tensor in restore.expected.values())
    percent = math.floor(100 * sum(restore.expected[name].elements for name in filled) / max(total, 1))
    tensors = f"{len(filled)} of {count(len(restore.expected), 'tensor')}"
    origin = restore.path or "a state dict"
    return f"{restore.loader}: {origin} filled {tensors} of {restore.kind}, {percent}% of its values"
