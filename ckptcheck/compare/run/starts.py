"""Weights that a command names as its start, and that it trains without."""

from __future__ import annotations

from collections.abc import Iterator

from ckptcheck.compare.run.restores import filled
from ckptcheck.records.facts.starts import NeverLoaded
from ckptcheck.records.scripts import DryRun


def passed_over(trace: DryRun) -> Iterator[NeverLoaded]:
    """A run that resumes has no use for its pretrained weights, so any restore of what it trains will do."""
    if not trace.steps or not trace.opened.isdisjoint(trace.starts):
        return
    for restore in trace.restores:
        # Without an optimizer there is no telling which model is trained.
        is_trained = bool(trace.trained.get(restore.model)) or not trace.trained
        if restore.path and is_trained and filled(restore):
            return
    for path, named_by in trace.starts.items():
        if path not in trace.written:
            yield NeverLoaded(path, named_by, severity="warning")
