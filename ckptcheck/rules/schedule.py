"""What a resumed run will do: whether any training is left, at which rate, and on which data."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from ckptcheck.frameworks.resuming import EPOCH_LIMITS, RATE_SETTINGS, STEP_LIMITS, Resume, first_number
from ckptcheck.records.findings import Finding, Fix
from ckptcheck.records.settings import setting
from ckptcheck.records.training import TrainingState
from ckptcheck.records.wording import count, listing
from ckptcheck.rules.optimizer_fit import WEIGHTS_ONLY, resume_error

# The entry that holds a torch scheduler's last step, and what a step past it does.
_ENDS = {
    "total_steps": "its next step would stop with a ValueError",
    "T_max": "the cosine would turn round, and the learning rate climb again",
}
_NEW_SCHEDULE = Fix("Build a new scheduler and do not restore its state, or load the weights alone")


def ended(state: TrainingState, resume: Resume, new: Mapping[str, Any]) -> Iterator[Finding]:
    """At most one finding, as these are all one cause."""
    for scheduler in () if resume.resets else state.schedulers:
        done = scheduler["last_epoch"]
        for name, effect in _ENDS.items():
            if type(done) is type(end := scheduler.get(name)) is int and done >= end > 1:
                message = f"the saved schedule has ended: it is at step {done} of {end}"
                yield resume_error(message, f"its saved {name} replaces a new one; {effect}", _NEW_SCHEDULE)
                return
    steps, epochs = _step_limit(resume, new), first_number(new, EPOCH_LIMITS)
    effect = "the run would end at once, and exit as if it had trained"
    if steps and resume.step and resume.step >= steps:
        message = f"the checkpoint is at step {resume.step}, and the run ends at step {steps}"
        longer = Fix(f"Set the run's last step above {resume.step}")
        finding = resume_error(message, effect, longer, WEIGHTS_ONLY)
        if not first_number(new, STEP_LIMITS):
            # Only the saved run's length is known, and a longer one is the usual reason to resume here.
            finding = replace(
                finding,
                severity="warning",
                message=f"the checkpoint is at step {resume.step}, the last of the run that saved it",
                effect=f"no --max_steps or number of epochs was given; unless it is longer now, {effect}",
            )
        yield finding
    elif epochs and resume.epochs and resume.epochs >= epochs and not (steps and resume.step_limit):
        message = (
            f"the checkpoint has finished {count(resume.epochs, 'epoch')}, and the run ends after {epochs:g}"
        )
        yield resume_error(
            message, effect, Fix(f"Set the number of epochs above {resume.epochs}"), WEIGHTS_ONLY
        )
    elif (
        _rates(state, "lr") == [0]
        and resume.step_limit is None
        and resume.keeps_saved_rate
        and _has_stepped(state)
    ):
        message = "the saved learning rate is 0, so its schedule seems to have ended"
        yield Finding(
            "resume-state", "warning", message, effect="no weight would move", fixes=(_NEW_SCHEDULE,)
        )


def overridden_rate(
    state: TrainingState, resume: Resume, saved: Mapping[str, Any], new: Mapping[str, Any]
) -> Iterator[Finding]:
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
        restored = f"{in_force[0]:g}"
        if (initial := _rates(state, "initial_lr")) and initial[0] != in_force[0]:
            restored = f"a schedule from {initial[0]:g}, now at {restored}"
        yield Finding(
            "resume-state",
            "warning",
            f"the new run asks for learning rate {wanted:g}, and the saved state puts back {restored}",
            data={"checkpoint": in_force[0], "target": wanted},
            effect="restoring an optimizer replaces its options, without a word",
            fixes=(
                Fix("Set the rate of each group, and the scheduler's base rates, after the restore"),
                WEIGHTS_ONLY,
            ),
        )


def other_batches(resume: Resume, new: Mapping[str, Any], ranks: int | None) -> Iterator[Finding]:
    is_other_world = ranks is not None and resume.ranks not in (None, ranks)
    if is_other_world and resume.is_sharded:
        message = f"the optimizer state is split among {resume.ranks} ranks, and {ranks} would resume"
        same = Fix(f"Resume with {resume.ranks} ranks, or convert it to a universal checkpoint first")
        yield resume_error(message, "loading would stop", same, WEIGHTS_ONLY)
        return
    changes = {name: (was, setting(new, name)) for name, was in resume.batching.items()}
    if is_other_world and resume.batching:
        changes["the number of ranks"] = (resume.ranks, ranks)
    changes = {name: pair for name, pair in changes.items() if type(pair[0]) is type(pair[1]) is int}
    if math.prod(was for was, _ in changes.values()) != math.prod(now for _, now in changes.values()):
        told = listing(f"{name} from {was} to {now}" for name, (was, now) in changes.items() if was != now)
        yield Finding(
            "resume-state",
            "warning",
            f"the new run changes {told}",
            effect=f"{resume.trainer} skips seen data by counting batches, so it would repeat or miss some",
            fixes=(Fix("Keep the number of examples in a step as it was"),),
        )


def outlook(state: TrainingState, resume: Resume, new: Mapping[str, Any]) -> Iterator[Finding]:
    scheduled = next((s for s in state.schedulers if type(s["last_epoch"]) is int), {})
    step = scheduled.get("last_epoch") if resume.step is None else resume.step
    end = _step_limit(resume, new) or first_number(scheduled, tuple(_ENDS))
    rates = _rates(state, "lr") if resume.keeps_saved_rate and not resume.resets else []
    left = None if end is None or step is None or end <= step else int(end) - step
    data = {
        "step": step,
        "learning_rate": rates[0] if rates else first_number(new, RATE_SETTINGS),
        "steps_left": left,
    }
    parts = [] if step is None else [f"from step {step}"]
    if rates:
        parts.append(f"at learning rate {listing(f'{rate:g}' for rate in rates)}")
    elif data["learning_rate"]:
        parts.append(f"on the schedule of the new learning rate {data['learning_rate']:g}")
    if left is not None:
        parts.append(f"with {count(left, 'step')} left")
    if parts:
        yield Finding("resume-state", "note", f"{resume.trainer} would go on {', '.join(parts)}", data=data)


def _step_limit(resume: Resume, new: Mapping[str, Any]) -> int | None:
    limit = first_number(new, STEP_LIMITS)
    return int(limit) if limit else None if first_number(new, EPOCH_LIMITS) else resume.step_limit


def _rates(state: TrainingState, name: str) -> list[float]:
    rates = (group.options.get(name) for optimizer in state.optimizers for group in optimizer.groups)
    return list(dict.fromkeys(rate for rate in rates if isinstance(rate, int | float)))


def _has_stepped(state: TrainingState) -> bool:
    """A warm-up starts at 0 too."""
    return any(optimizer.moments for optimizer in state.optimizers)
