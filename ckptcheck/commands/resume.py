"""`diff --resume`: would the optimizer, the schedule and the trainer's own state carry on as well?"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from ckptcheck.formats.checkpoints.training_state import read_training_state
from ckptcheck.frameworks.resuming import Resume, family_named, resume_of
from ckptcheck.records.checkpoint import Checkpoint
from ckptcheck.records.findings import Finding, Fix
from ckptcheck.records.log import Log
from ckptcheck.records.target import Target
from ckptcheck.records.training import TrainingState
from ckptcheck.rules import optimizer_fit, schedule
from ckptcheck.rules.matching import Match
from ckptcheck.rules.optimizer_fit import WEIGHTS_ONLY, resume_error


def check_resume(
    checkpoint: Checkpoint, target: Target, match: Match | None, ranks: int | None, log: Log
) -> None:
    """`match` is None where the weights do not fit: nor do their moments, but that is the same cause."""
    state = read_training_state(checkpoint)
    files = [child.name for child in checkpoint.folder.children()]
    resume = resume_of(state, checkpoint.settings, {**target.settings, **target.run}, files)
    findings = list(_absent(checkpoint, state, resume))
    if not findings:
        findings += _optimizer_findings(checkpoint, state, resume, target, match, log)
        # A finished run as the target says nothing of how long the resumed one is to be.
        new = {**({} if target.checkpoint else target.settings), **target.run}
        findings += schedule.ended(state, resume, new)
        findings += schedule.other_batches(resume, new, ranks)
        if not resume.resets:
            findings += schedule.overridden_rate(state, resume, checkpoint.settings, new)
        if match and not any(finding.severity == "error" for finding in findings):
            findings += schedule.outlook(state, resume, new)
    log.add(*(replace(finding, path=checkpoint.path) for finding in findings))
    log.check("the saved optimizer, schedule and progress")
    if ranks is not None and resume.ranks is None:
        log.skip("the number of ranks", "the checkpoint does not record its own")


def _absent(checkpoint: Checkpoint, state: TrainingState, resume: Resume) -> Iterator[Finding]:
    lacks = list(resume.lacks)
    if not state.optimizers and not _keeps_state_elsewhere(checkpoint, resume) and not resume.resets:
        lacks.append(("optimizer state", resume.without_optimizer))
    if lacks:
        message = f"{checkpoint.path} has no {' and no '.join(what for what, _ in lacks)} to resume from"
        yield resume_error(
            message, lacks[0][1], Fix("Resume from a checkpoint that was saved in full"), WEIGHTS_ONLY
        )


def _keeps_state_elsewhere(checkpoint: Checkpoint, resume: Resume) -> bool:
    """Distributed saves hold it in shards, which are not opened."""
    return (
        resume.is_sharded
        or any("optim" in name for name in checkpoint.other_keys)
        or (checkpoint.pickled is None and any("optim" in name for name in checkpoint.saved))
    )


def _optimizer_findings(
    checkpoint: Checkpoint,
    state: TrainingState,
    resume: Resume,
    target: Target,
    match: Match | None,
    log: Log,
) -> list[Finding]:
    if resume.resets:
        return []
    if not state.optimizers:
        log.skip("the optimizer's moments", "they are in the shards of a distributed save")
        return []
    for what, (was, now) in resume.asserted.items():
        if was != now:
            effect = f"{resume.trainer} would stop with an AssertionError"
            message = f"the checkpoint was trained with the {what} {was}, and the new run uses {now}"
            return [resume_error(message, effect, Fix(f"Keep the {what} {was}"), WEIGHTS_ONLY)]
    if match is None:
        log.skip("the optimizer's moments", "the weights must fit first")
        return []
    if excused := list(optimizer_fit.excused_parameters(match, target.parameters)):
        return excused
    others = read_training_state(target.checkpoint).optimizers if target.checkpoint else ()
    if others:
        return list(optimizer_fit.other_optimizers(state.optimizers, others, target.path))
    log.skip(
        "the new run's parameter groups",
        "the script makes them; use a checkpoint that it saved as the target",
    )
    if len(state.optimizers) > 1:
        return []
    optimizer, tensors = state.optimizers[0], target.tensors or {}
    wanted = None if resume.asserted else family_named({**target.settings, **target.run})
    findings = list(optimizer_fit.other_family(optimizer, wanted, target.path))
    # Its parameters may belong to another of the file's models.
    if not findings and not checkpoint.other_keys:
        findings += optimizer_fit.stale_moments(optimizer, checkpoint.tensors, tensors)
    if not findings and target.parameters:
        findings += optimizer_fit.reordered(optimizer, match, target.parameters, target.path)
    return findings
