"""Saved optimizer state, schedules and progress that keep a run from going on."""

from __future__ import annotations

from dataclasses import replace

from ckptcheck.compare.resume.facts import (
    ComponentChanged,
    MomentsOfAllowed,
    MomentsOutOfOrder,
    OtherBatches,
    OtherGroups,
    OtherOptimizer,
    OtherRanks,
    ParametersSwapped,
    RateIsZero,
    RateOverridden,
    ResumeFact,
    ResumeSummary,
    RunEnded,
    ScheduleEnded,
    StateAbsent,
    StrayMoments,
)
from ckptcheck.jobs.facts import ClashingFlags
from ckptcheck.records.findings import Finding, Fix
from ckptcheck.records.wording import count, listing, shape_text
from ckptcheck.rules.base import finding, to_finding

_REORDER = Fix("Create the parameters in the order that the saved run had")
_MAX_SHOWN_GROUPS = 16
_AT_FIRST_STEP = "it would load, and the first step would stop with an error or corrupt memory"

# What a step past a torch scheduler's last does, by the entry that holds that.
_ENDS = {
    "total_steps": "its next step would stop with a ValueError",
    "T_max": "the cosine would turn round, and the learning rate climb again",
}
_NEW_SCHEDULE = Fix("Build a new scheduler and do not restore its state, or load the weights alone")

_ENDS_AT_ONCE = "the run would end at once, and exit as if it had trained"
# The Trainer and fairseq look at the limit only after a step.
_ENDS_AFTER_A_STEP = "the run would end after one step at most, and exit as if it had trained"


@to_finding.register
def _state_absent(fact: StateAbsent) -> Finding:
    message = f"{fact.path} has no {' and no '.join(what for what, _ in fact.lacks)} to resume from"
    return _or_afresh(fact, message, fact.lacks[0][1], Fix("Resume from a checkpoint that was saved in full"))


@to_finding.register
def _component_changed(fact: ComponentChanged) -> Finding:
    message = (
        f"the checkpoint was trained with the {fact.component} {fact.was}, and the new run uses {fact.now}"
    )
    effect = f"{fact.trainer} would stop with an AssertionError"
    return _or_afresh(fact, message, effect, Fix(f"Keep the {fact.component} {fact.was}"))


@to_finding.register
def _other_optimizer(fact: OtherOptimizer) -> Finding:
    message = f"the saved optimizer state is for {fact.was}, and {fact.model} uses {fact.now}"
    return _or_afresh(fact, message, "loading it, or the first step, would stop with a KeyError")


@to_finding.register
def _other_groups(fact: OtherGroups) -> Finding:
    if len(fact.was) != len(fact.now):
        message = (
            f"the checkpoint has {count(len(fact.was), 'optimizer')}, and {fact.model} has {len(fact.now)}"
        )
        return _or_afresh(
            fact, message, "they are restored in order, so some would get no state or another's"
        )
    differing = next(pair for pair in zip(fact.was, fact.now, strict=True) if pair[0] != pair[1])
    was, now = (
        f"{count(len(sizes), 'group')} of {listing(map(str, sizes), _MAX_SHOWN_GROUPS)} parameters"
        for sizes in differing
    )
    message = f"the saved optimizer has {was}, and that of {fact.model} has {now}"
    regroup = Fix("Group the parameters as the saved run did")
    return _or_afresh(fact, message, "its load_state_dict would stop with a ValueError", regroup)


@to_finding.register
def _out_of_order(fact: MomentsOutOfOrder) -> Finding:
    index, was, now = fact.wrong[0]
    message = (
        f"the saved moments do not fit {count(len(fact.wrong), 'parameter')} of {fact.model}: "
        f"number {index} has {shape_text(was)} and needs {shape_text(now)}"
    )
    return _or_afresh(fact, message, _AT_FIRST_STEP, _REORDER)


@to_finding.register
def _swapped(fact: ParametersSwapped) -> Finding:
    message = f"{fact.model} creates its parameters in another order, from {fact.first} on"
    effect = "the optimizer would load silently, and give each the moments of another"
    return finding(fact, message, _REORDER, effect=effect)


@to_finding.register
def _stray(fact: StrayMoments) -> Finding:
    message = (
        f"the saved optimizer has moments of shape {listing(map(shape_text, fact.shapes))}, "
        "which no weight has"
    )
    return _or_afresh(fact, message, _AT_FIRST_STEP)


@to_finding.register
def _of_allowed(fact: MomentsOfAllowed) -> Finding:
    message = f"the saved optimizer has no moments that fit {listing(fact.keys)}"
    return _or_afresh(fact, message, "restoring it, or the first step, would stop with an error")


@to_finding.register
def _schedule_ended(fact: ScheduleEnded) -> Finding:
    message = f"the saved schedule has ended: it is at step {fact.step} of {fact.end}"
    return finding(
        fact, message, _NEW_SCHEDULE, effect=f"its saved {fact.entry} replaces a new one; {_ENDS[fact.entry]}"
    )


@to_finding.register
def _run_ended(fact: RunEnded) -> Finding:
    if fact.unit == "epoch":
        message = (
            f"the checkpoint has finished {count(fact.done, 'epoch')}, and the run ends after {fact.end:g}"
        )
        return _or_afresh(fact, message, _ENDS_AT_ONCE, Fix(f"Set the number of epochs above {fact.done}"))
    longer = Fix(f"Set the run's last step above {fact.done}")
    if fact.is_stated:
        message = f"the checkpoint is at step {fact.done}, and the run ends at step {fact.end}"
        return _or_afresh(fact, message, _ENDS_AFTER_A_STEP, longer)
    message = f"the checkpoint is at step {fact.done}, the last of the run that saved it"
    effect = f"no --max_steps or number of epochs was given; unless it is longer now, {_ENDS_AFTER_A_STEP}"
    return _or_afresh(fact, message, effect, longer)


@to_finding.register
def _rate_is_zero(fact: RateIsZero) -> Finding:
    message = "the saved learning rate is 0, so its schedule seems to have ended"
    return finding(fact, message, _NEW_SCHEDULE, effect="no weight would move")


@to_finding.register
def _rate_overridden(fact: RateOverridden) -> Finding:
    restored = f"{fact.saved:g}"
    if fact.initial not in (None, fact.saved):
        restored = f"a schedule from {fact.initial:g}, now at {restored}"
    told = _or_afresh(
        fact,
        f"the new run asks for learning rate {fact.wanted:g}, and the saved state puts back {restored}",
        "restoring an optimizer replaces its options, silently",
        Fix("Set the rate of each group, and the scheduler's base rates, after the restore"),
    )
    return replace(told, data={"checkpoint": fact.saved, "target": fact.wanted})


@to_finding.register
def _other_ranks(fact: OtherRanks) -> Finding:
    message = f"the optimizer state is split among {fact.was} ranks, and {fact.now} would resume"
    same = Fix(f"Resume with {fact.was} ranks, or convert it to a universal checkpoint first")
    return _or_afresh(fact, message, "loading would stop", same)


@to_finding.register
def _other_batches(fact: OtherBatches) -> Finding:
    changes = (f"{name} from {was} to {now}" for name, (was, now) in fact.changes.items() if was != now)
    return finding(
        fact,
        f"the new run changes {listing(changes)}",
        Fix("Keep the number of examples in a step as it was"),
        effect=f"{fact.trainer} skips seen data by counting batches, so it would repeat or miss some",
    )


@to_finding.register
def _summary(fact: ResumeSummary) -> Finding:
    parts = [] if fact.step is None else [f"from step {fact.step}"]
    if fact.saved_rates:
        parts.append(f"at learning rate {listing(f'{rate:g}' for rate in fact.saved_rates)}")
    elif fact.new_rate:
        parts.append(f"on the schedule of the new learning rate {fact.new_rate:g}")
    if fact.steps_left is not None:
        parts.append(f"with {count(fact.steps_left, 'step')} left")
    rate = next(iter(fact.saved_rates), fact.new_rate)
    data = {"step": fact.step, "learning_rate": rate, "steps_left": fact.steps_left}
    return finding(fact, f"{fact.trainer} would go on {', '.join(parts)}", data=data)


@to_finding.register
def _clash(fact: ClashingFlags) -> Finding:
    return finding(
        fact, f"{fact.flag} cannot be given together with {fact.other}", Fix(fact.advice), effect=fact.effect
    )


def _or_afresh(fact: ResumeFact, message: str, effect: str, *fixes: Fix) -> Finding:
    """With the last way out of them all."""
    afresh = Fix("Load the weights alone, as for fine-tuning, and let the optimizer start afresh")
    if fact.weights_alone is not None:
        afresh = Fix(f"Or start from the weights alone{fact.weights_alone}", lossy=True)
    return finding(fact, message, *fixes, afresh, effect=effect)
