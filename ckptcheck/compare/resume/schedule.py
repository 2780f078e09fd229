"""What a resumed run will do: whether any training is left, at which rate, and on which data."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import Any

from ckptcheck.compare.resume.facts import (
    OtherBatches,
    OtherRanks,
    RateIsZero,
    RateOverridden,
    ResumeSummary,
    RunEnded,
    ScheduleEnded,
)
from ckptcheck.conventions.resuming import EPOCH_LIMITS, RATE_SETTINGS, STEP_LIMITS, Resume, first_number
from ckptcheck.records.facts import Fact
from ckptcheck.records.settings import setting
from ckptcheck.records.training import TrainingState

# The entries that hold a torch scheduler's last step.
_ENDS = ("total_steps", "T_max")


def ended(state: TrainingState, resume: Resume, new: Mapping[str, Any]) -> Iterator[Fact]:
    """At most one, as these are all one cause."""
    for scheduler in () if resume.resets else state.schedulers:
        done = scheduler["last_epoch"]
        for name in _ENDS:
            if type(done) is type(end := scheduler.get(name)) is int and done >= end > 1:
                yield ScheduleEnded(None, name, done, end)
                return
    steps, epochs = _step_limit(resume, new), first_number(new, EPOCH_LIMITS)
    if steps and resume.step and resume.step >= steps:
        # A longer run is the usual reason to resume at the last step of the saved one.
        is_stated = first_number(new, STEP_LIMITS) is not None
        yield RunEnded(
            None, "step", resume.step, steps, is_stated, severity="error" if is_stated else "warning"
        )
    elif epochs and resume.epochs and resume.epochs >= epochs and not (steps and resume.step_limit):
        yield RunEnded(None, "epoch", resume.epochs, epochs)
    elif (
        _rates(state, "lr") == [0]
        and resume.step_limit is None
        and resume.keeps_saved_rate
        and _has_stepped(state)
    ):
        yield RateIsZero(None, severity="warning")


def overridden_rate(
    state: TrainingState, resume: Resume, saved: Mapping[str, Any], new: Mapping[str, Any]
) -> Iterator[Fact]:
    wanted = first_number(new, RATE_SETTINGS)
    in_force = _rates(state, "lr")
    if wanted is None or not in_force or not resume.keeps_saved_rate:
        return
    # A scheduler moves the rate away from the one that was asked for.
    asked_before = [
        *in_force,
        *_rates(state, "initial_lr"),
        *_rates(state, "max_lr"),
        first_number(saved, RATE_SETTINGS),
    ]
    if not any(rate is not None and math.isclose(rate, wanted) for rate in asked_before):
        initial = next(iter(_rates(state, "initial_lr")), None)
        yield RateOverridden(None, wanted, in_force[0], initial, severity="warning")


def other_batches(resume: Resume, new: Mapping[str, Any], ranks: int | None) -> Iterator[Fact]:
    is_other_world = ranks is not None and resume.ranks not in (None, ranks)
    if is_other_world and resume.is_sharded:
        yield OtherRanks(None, resume.ranks, ranks)
        return
    changes = {name: (was, setting(new, name)) for name, was in resume.batching.items()}
    if is_other_world and resume.batching:
        changes["the number of ranks"] = (resume.ranks, ranks)
    changes = {name: pair for name, pair in changes.items() if type(pair[0]) is type(pair[1]) is int}
    if math.prod(was for was, _ in changes.values()) != math.prod(now for _, now in changes.values()):
        yield OtherBatches(None, resume.trainer, changes, severity="warning")


def resume_summary(state: TrainingState, resume: Resume, new: Mapping[str, Any]) -> Iterator[Fact]:
    scheduled = next((s for s in state.schedulers if type(s["last_epoch"]) is int), {})
    step = scheduled.get("last_epoch") if resume.step is None else resume.step
    end = _step_limit(resume, new) or first_number(scheduled, _ENDS)
    rates = _rates(state, "lr") if resume.keeps_saved_rate and not resume.resets else []
    left = None if end is None or step is None or end <= step else int(end) - step
    new_rate = first_number(new, RATE_SETTINGS)
    if step is not None or rates or new_rate:
        yield ResumeSummary(None, resume.trainer, step, rates, new_rate, left, severity="note")


def _step_limit(resume: Resume, new: Mapping[str, Any]) -> int | None:
    limit = first_number(new, STEP_LIMITS)
    if limit:
        return int(limit)
    return None if first_number(new, EPOCH_LIMITS) else resume.step_limit


def _rates(state: TrainingState, name: str) -> list[float]:
    rates = (group.options.get(name) for optimizer in state.optimizers for group in optimizer.groups)
    return list(dict.fromkeys(rate for rate in rates if isinstance(rate, int | float)))


def _has_stepped(state: TrainingState) -> bool:
    """A warm-up starts at 0 too."""
    return any(optimizer.moments for optimizer in state.optimizers)
