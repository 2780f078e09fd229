"""`diff` judges a plain load. A script may do more, so its findings are weighed by what is known of it."""

from __future__ import annotations

import re
from dataclasses import replace

from ckptcheck.config.setting_names import kind_of, name_of
from ckptcheck.formats.checkpoints.training_state import read_training_state
from ckptcheck.frameworks import restore_flags as table
from ckptcheck.frameworks.job import Job, RequiredPath
from ckptcheck.records.checkpoint import Checkpoint
from ckptcheck.records.facts import Severity
from ckptcheck.records.findings import Finding, Fix
from ckptcheck.rules.optimizer_fit import WEIGHTS_ONLY


def resumes(job: Job, need: RequiredPath, checkpoint: Checkpoint) -> bool:
    """Much code takes bare weights under `--resume` too."""
    if need.role != "resume" or job.options.get(*table.EVALUATES):
        return False
    state = read_training_state(checkpoint)
    return job.trainer.needs_state or bool(state.optimizers or state.records.keys() & table.PROGRESS_RECORDS)


def weighed(job: Job, need: RequiredPath, finding: Finding) -> Finding:
    if WEIGHTS_ONLY in finding.fixes:
        advice = Fix(f"Or start from the weights alone{job.trainer.weights_alone}", lossy=True)
        finding = replace(finding, fixes=tuple(advice if f == WEIGHTS_ONLY else f for f in finding.fixes))
    if finding.severity == "note":
        return finding
    if finding.rule == "vocab-size" and job.trainer.model_from == "folder":
        if job.resizes:
            return _eased(finding, "note", f"{job.trainer.name} resizes the embedding after loading")
        if job.resizes is None:
            return _eased(finding, "warning", f"unless the script resizes the embedding, {finding.effect}")
    if finding.rule == "resume-state" and job.trainer.is_own_loop:
        severity: Severity = "warning" if finding.severity == "error" else "note"
        return _eased(finding, severity, f"unless the script sees to it, {finding.effect}")
    if job.trainer is not table.ANY_PROGRAM:
        return finding
    is_lenient = re.search(table.LOADS_LENIENTLY, job.source_text) is not None
    is_strict = table.LOADS_WEIGHTS in job.source_text and not is_lenient
    setting = finding.data.get("setting")
    if need.role == "weights" and not is_strict and setting and kind_of(name_of([setting])) == "labels":
        return _eased(finding, "note", "a fine-tuning usually starts a new head")
    if need.role == "weights" and (
        (setting and not is_strict) or (finding.rule == "vocab-size" and is_lenient)
    ):
        return _eased(finding, "warning", f"unless the script adapts the weights, {finding.effect}")
    return finding


def _eased(finding: Finding, severity: Severity, effect: str) -> Finding:
    return replace(
        finding, severity=severity, effect=effect, fixes=() if severity == "note" else finding.fixes
    )
