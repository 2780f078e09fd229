"""`diff` judges a plain load. A script may do more, so its differences are weighed by what is known of it."""

from __future__ import annotations

import re
from dataclasses import replace

from ckptcheck.compare.differences import OrderNotAsFrozen, VocabularyOrder, changed_setting, is_about_rows
from ckptcheck.compare.resume.facts import ResumeFact
from ckptcheck.formats.checkpoints.training_state import read_training_state
from ckptcheck.jobs import common_flags as table
from ckptcheck.jobs.facts import ScriptMayCope
from ckptcheck.jobs.job import Job, RequiredPath
from ckptcheck.records.checkpoint import Checkpoint
from ckptcheck.records.facts import Fact


def resumes(job: Job, need: RequiredPath, checkpoint: Checkpoint) -> bool:
    """Much code takes bare weights under `--resume` too."""
    if need.role != "resume" or job.options.get(*table.EVALUATES):
        return False
    state = read_training_state(checkpoint)
    return job.trainer.needs_state or bool(
        state.optimizers or state.records.keys() & job.trainer.progress_records
    )


def adjust_severity(job: Job, need: RequiredPath, fact: Fact) -> Fact:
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
    if trainer is not table.ANY_PROGRAM or need.role != "weights":
        return fact
    is_lenient = re.search(table.LOADS_LENIENTLY, job.source_text) is not None
    is_strict = table.LOADS_WEIGHTS in job.source_text and not is_lenient
    change = None if is_strict else changed_setting(fact)
    if change and change.kind == "labels":
        return fact.given(ScriptMayCope("new head", trainer.name), "note")
    if change or (is_size and is_lenient):
        return fact.given(ScriptMayCope("may adapt", trainer.name), "warning")
    return fact
