"""`diff --resume`: would the optimizer, the schedule and the trainer's own state carry on as well?"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from ckptcheck.compare.matching import Match
from ckptcheck.compare.resume import optimizer as optimizer_fit
from ckptcheck.compare.resume import schedule
from ckptcheck.compare.resume.facts import ComponentChanged, StateAbsent
from ckptcheck.conventions.optimizers import kind_named
from ckptcheck.conventions.resuming import Resume, SavedRun, plain_resume
from ckptcheck.formats.checkpoints.training_state import read_training_state
from ckptcheck.frameworks import frameworks
from ckptcheck.records.checkpoint import Checkpoint
from ckptcheck.records.facts import Fact
from ckptcheck.records.log import Log
from ckptcheck.records.training import TrainingState


def check_resume(match: Match, weights_fit: bool, ranks: int | None, log: Log) -> list[Fact]:
    """Where the weights do not fit, nor do their moments, but that is the same cause."""
    checkpoint, model = match.checkpoint, match.model
    state = read_training_state(checkpoint)
    files = [child.name for child in checkpoint.folder.children()]
    run = SavedRun(state, checkpoint.settings, {**model.settings, **model.run}, files)
    resume = next(filter(None, (framework.resume(run) for framework in frameworks())), None) or plain_resume(
        run
    )
    facts = list(_absent(checkpoint, state, resume)) or list(resume.refusals)
    if not facts:
        facts += _optimizer_facts(match, weights_fit, state, resume, log)
        # A finished run as the target says nothing of how long the resumed one is to be.
        new = model.run if model.checkpoint else run.new
        facts += schedule.ended(state, resume, new)
        facts += schedule.other_batches(resume, new, ranks)
        if not resume.resets:
            facts += schedule.overridden_rate(state, resume, checkpoint.settings, new)
        if weights_fit and not any(fact.is_error for fact in facts):
            facts += schedule.resume_summary(state, resume, new)
    log.check("the saved optimizer, schedule and progress")
    if ranks is not None and resume.ranks is None:
        log.skip("resume", "the number of ranks", "the checkpoint does not record its own")
    return [replace(fact, path=checkpoint.path) for fact in facts]


def _absent(checkpoint: Checkpoint, state: TrainingState, resume: Resume) -> Iterator[Fact]:
    lacks = list(resume.lacks)
    if not state.optimizers and not _keeps_state_elsewhere(checkpoint, resume) and not resume.resets:
        lacks.append(("optimizer state", resume.without_optimizer))
    if lacks:
        yield StateAbsent(None, lacks)


def _keeps_state_elsewhere(checkpoint: Checkpoint, resume: Resume) -> bool:
    """Distributed saves hold it in shards, which are not opened."""
    return (
        resume.is_sharded
        or resume.has_optimizer_folder
        or any("optim" in name for name in checkpoint.other_keys)
        or (checkpoint.pickled is None and any("optim" in name for name in checkpoint.saved))
    )


def _optimizer_facts(
    match: Match, weights_fit: bool, state: TrainingState, resume: Resume, log: Log
) -> list[Fact]:
    checkpoint, target = match.checkpoint, match.model
    if resume.resets:
        return []
    if not state.optimizers:
        log.skip("resume", "the optimizer's moments", "they are in the shards of a distributed save")
        return []
    for what, (was, now) in resume.asserted.items():
        if was != now:
            return [ComponentChanged(None, resume.trainer, what, was, now)]
    if not weights_fit:
        log.skip("resume", "the optimizer's moments", "the weights must fit first", matters=False)
        return []
    if excused := list(optimizer_fit.excused_parameters(match, target.parameters)):
        return excused
    others = read_training_state(target.checkpoint).optimizers if target.checkpoint else ()
    if others:
        return list(optimizer_fit.other_optimizers(state.optimizers, others, target.path))
    if target.optimizers:
        log.check(f"the optimizer's groups of {target.path}")
        return list(optimizer_fit.against_built(state.optimizers, match))
    log.skip(
        "resume",
        "the new run's parameter groups",
        "the script makes them; give its command with --build, or a checkpoint that it saved",
        matters=False,
    )
    if len(state.optimizers) > 1:
        return []
    optimizer, tensors = state.optimizers[0], target.tensors or {}
    wanted = None if resume.asserted else kind_named({**target.settings, **target.run})
    # A target with tensors may be a model's folder, which does not choose the optimizer.
    facts = list(optimizer_fit.other_kind(optimizer, wanted, "the new run" if tensors else target.path))
    # Its parameters may belong to another of the file's models.
    if not facts and not checkpoint.other_keys:
        facts += optimizer_fit.stale_moments(optimizer, checkpoint.tensors, tensors)
    if not facts and target.parameters:
        facts += optimizer_fit.reordered(optimizer, match, target.parameters, target.path)
    return facts
