"""End each pass over the data early, so that a few steps get to validation and the end of an epoch."""

from __future__ import annotations

import time
from typing import Any, Callable

import torch

from ..patching import Function, around
from . import marks, refusals
from .session import emit_once, plan
from .training import progress

# Tests for loaders whose framework counts their batches, and is shortened in its own way.
left_whole: list[Callable[[Any], bool]] = []


class Pass:
    """One pass over a loader. One that feeds no model, such as building a vocabulary, is never cut."""

    def __init__(self) -> None:
        self.batches = 0
        self._steps, self._forwards, self._backwards = progress.steps, progress.forwards, progress.backwards
        self._started = time.monotonic()

    def has_trained_enough(self) -> bool:
        steps, most = progress.steps - self._steps, plan["epoch_steps"]
        is_slow = time.monotonic() - self._started > plan["epoch_seconds"]
        return _cut("training", bool(most and steps and (steps >= most or is_slow)))

    def has_evaluated_enough(self) -> bool:
        most = plan["evaluation_batches"]
        evaluates = progress.forwards > self._forwards and progress.backwards == self._backwards
        kind = "evaluation" if progress.steps else "preparation"
        return _cut(kind, bool(most and evaluates and self.batches >= most))


def _cut(kind: str, enough: bool) -> bool:
    if enough:
        emit_once("cut", kind=kind)
    return enough


def install() -> None:
    loading = torch.utils.data.dataloader

    # `len(loader)` stays true: schedules and averages are computed from it.
    @around(loading.DataLoader, "__iter__")
    def begin(original: Function, loader: Any) -> Any:
        iterator = original(loader)
        if isinstance(iterator, loading._BaseDataLoaderIter):
            iterator._ckptcheck_pins = loader.pin_memory
            if not any(test(loader) for test in left_whole):
                iterator._ckptcheck_pass = Pass()
        return iterator

    @around(loading._BaseDataLoaderIter, "__next__")
    def advance(original: Function, iterator: Any) -> Any:
        current = getattr(iterator, "_ckptcheck_pass", None)
        if current is not None:
            if current.has_trained_enough() or current.has_evaluated_enough():
                raise StopIteration
            current.batches += 1
        batch = original(iterator)
        if getattr(iterator, "_ckptcheck_pins", False):
            with marks.unwatched():
                refusals.require_pinnable(batch)
        return batch
