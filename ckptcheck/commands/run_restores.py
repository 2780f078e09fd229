"""Explain the restores of a dry run with `diff`'s rules."""

from __future__ import annotations

import math

from ckptcheck.commands.diff import compare
from ckptcheck.records.log import Log
from ckptcheck.records.options import DiffOptions
from ckptcheck.records.run import Restore, Trace
from ckptcheck.records.wording import count
from ckptcheck.rules import run_restores


def explain_restores(trace: Trace, allow: tuple[str, ...], log: Log) -> None:
    told: set[tuple[str, tuple[str, ...], str]] = set()
    for restore, filled_in_all in run_restores.decisive(trace.restores):
        if not restore.error:
            log.check(_share(restore))
        if run_restores.is_whole(restore):
            continue
        # The base was filled before it was wrapped, as another model.
        base = run_restores.base_of_adapter(restore) if trace.pretrained else frozenset()
        checkpoint, target = run_restores.sides(restore, filled_in_all | base)
        own = Log()
        compare(checkpoint, target, DiffOptions(allow=allow), own)
        for finding in own.findings:
            # Each shard of a model, and each copy of it, would say the same.
            cause = (finding.rule, finding.keys, restore.kind)
            is_filled = (
                finding.rule == "missing-keys" and finding.keys and target.optional.issuperset(finding.keys)
            )
            if cause not in told and not is_filled and run_restores.is_sound(finding, restore):
                told.add(cause)
                log.add(run_restores.as_it_happened(finding, restore, trace.pretrained))


def _share(restore: Restore) -> str:
    filled = run_restores.filled(restore)
    total = sum(tensor.elements for tensor in restore.expected.values())
    percent = math.floor(100 * sum(restore.expected[name].elements for name in filled) / max(total, 1))
    tensors = f"{len(filled)} of {count(len(restore.expected), 'tensor')}"
    origin = restore.path or "a state dict"
    return f"{restore.loader}: {origin} filled {tensors} of {restore.kind}, {percent}% of its values"
