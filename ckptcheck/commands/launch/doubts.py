"""`diff` judges a plain load. A script may do more, so its differences are weighed by what is known of it."""

from __future__ import annotations

from dataclasses import replace

from ckptcheck.compare.differences import (
    OrderNotAsFrozen,
    TensorDifference,
    VocabularyOrder,
    changed_setting,
    is_about_rows,
)
from ckptcheck.compare.resume.facts import ResumeFact
from ckptcheck.formats.checkpoints.training_state import read_training_state
from ckptcheck.jobs import common_flags as table
from ckptcheck.jobs.facts import ScriptMayCope
from ckptcheck.jobs.job import Job, RequiredPath
from ckptcheck.records.checkpoint import Checkpoint
from ckptcheck.records.facts import Fact


def resumes(job: Job, need: RequiredPath, checkpoint: Checkpoint) -> bool:
    """Much code takes bare weights under `--resume` too."""
    # Whatever the flag is called, code that always restores an optimizer resumes the one file that it has.
    is_restored = job.restores_optimizer and job.of("weights", "resume") == [need]
    if not (need.role == "resume" or is_restored) or job.options.get(*table.EVALUATES):
        return False
    state = read_training_state(checkpoint)
    needs_state = need.role == "resume" and (job.trainer.needs_state or is_restored)
    return needs_state or bool(state.optimizers or state.records.keys() & job.trainer.progress_records)


def adjust_severity(job: Job, need: RequiredPath, fact: Fact, is_built: bool = False) -> Fact:
    """`is_built` says that the model is the one that the program itself made and loaded."""
    trainer = job.trainer
    if isinstance(fact, ResumeFact):
        fact = replace(fact, weights_alone=trainer.weights_alone)
    if fact.severity == "note":
        return fact
    is_size = is_about_rows(fact) and not isinstance(fact, VocabularyOrder | OrderNotAsFrozen)
    if is_size and trainer.model_from == "folder":
        if job.resizes:
            return fact.given(ScriptMayCope("resizes", trainer.name), "note")
        if job.resizes is None:
            return fact.given(ScriptMayCope("may resize", trainer.name), "warning")
    if isinstance(fact, ResumeFact) and trainer.is_own_loop:
        return fact.given(ScriptMayCope("own loop", trainer.name), "warning" if fact.is_error else "note")
    if is_built and isinstance(fact, TensorDifference):
        return fact
    change, is_strict = changed_setting(fact), job.code.loads_strictly
    is_about_default = change is not None and change.setting in job.defaults
    is_guess = need.is_guess or (is_about_rows(fact) and any(other.is_guess for other in job.of("vocab")))
    if change and change.kind == "labels" and not is_strict and _is_own_start(job, need):
        return fact.given(ScriptMayCope("new head", trainer.name), "note")
    if is_about_default or (is_guess and not is_strict) or (change and job.code.reads_saved_settings):
        return fact.given(ScriptMayCope("may adapt", trainer.name), "warning")
    if _is_own_start(job, need) and ((change and not is_strict) or (is_size and job.code.loads_leniently)):
        return fact.given(ScriptMayCope("may adapt", trainer.name), "warning")
    return fact


def _is_own_start(job: Job, need: RequiredPath) -> bool:
    """Weights that code of the user's own starts from."""
    return job.trainer is table.ANY_PROGRAM and need.role == "weights"
