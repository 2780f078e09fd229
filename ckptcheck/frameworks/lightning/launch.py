"""What Lightning restores and reads."""

from __future__ import annotations

import re
from dataclasses import replace

from ckptcheck.config.options import Option, plain
from ckptcheck.formats.checkpoints.training_state import read_training_state
from ckptcheck.jobs.common_flags import OUTPUTS, READERS
from ckptcheck.jobs.job import Job, RequiredPath
from ckptcheck.jobs.trainer import Flag, Trainer
from ckptcheck.records.checkpoint import Checkpoint
from ckptcheck.records.facts import Fact
from ckptcheck.records.facts.circumstances import LoadIsRestricted

_WEIGHTS_ONLY = ("validate", "test", "predict")
_PACKAGES = frozenset({"lightning", "pytorch_lightning"})
# Where code hands over the checkpoint to resume. The second is that of version 1.
_RESUMES = (("fit", "ckpt_path"), ("Trainer", "resume_from_checkpoint"))
_LIFTS_RESTRICTION = frozenset({"weights_only", "add_safe_globals", "safe_globals"})
_UNRESTRICTED = "TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD"
_FIRST_RESTRICTED = (2, 6)


def _restores(job: Job) -> None:
    given = job.take("ckpt_path")
    action = "".join(word.text for word in job.options.positional[:1])
    only_reads = action in _WEIGHTS_ONLY or re.search(READERS, job.program)
    if given:
        job.read(given, Flag("weights" if only_reads else "resume"))


def _resumed_by_code(job: Job) -> Option | None:
    """The option, of any name, whose value the program hands over."""
    if _PACKAGES.isdisjoint(job.code.imported.values()):
        return None
    paths = {text for place in _RESUMES for text in job.passed.get(place, ())}
    options = (*job.options.given.values(), *job.defaults.values())
    return next((option for option in options if option.text in paths), None)


def _script_restores(job: Job) -> None:
    if given := _resumed_by_code(job):
        job.take(plain(given.flag))
        job.read(given, Flag("resume"))


def _judge_classes(job: Job, need: RequiredPath, checkpoint: Checkpoint, fact: Fact) -> Fact | None:
    """From 2.6 on it leaves `weights_only` to torch. The release that saved the file is the likely reader."""
    is_lifted = _LIFTS_RESTRICTION & job.code.names or any(job.options.every("weights_only"))
    if is_lifted or job.command.environment.get(_UNRESTRICTED):
        return None
    release = str(read_training_state(checkpoint).records.get("pytorch-lightning_version"))
    if tuple(map(int, re.findall("[0-9]{1,4}", release)[:2])) < _FIRST_RESTRICTED:
        return None
    advice = f"If you trust the file, pass weights_only=False beside ckpt_path, or set {_UNRESTRICTED}=1"
    # A module that the program imports may allow the classes.
    return fact.given(LoadIsRestricted("unless the script allows them, Lightning", advice), "warning")


TRAINER = Trainer(
    "Lightning",
    signs=(
        ("ckpt_path", "fit"),
        ("ckpt_path", "trainer.*"),
        ("ckpt_path", "validate"),
        ("ckpt_path", "test"),
    ),
    flags={"ckpt_path": Flag("resume")},
    saves=("dirpath", "default_root_dir", "output_dir"),
    implicit_restores=_restores,
    needs_state=True,
    judge_classes=_judge_classes,
)
SCRIPT = replace(
    TRAINER,
    signs=(),
    is_in_code=lambda job: _resumed_by_code(job) is not None,
    flags={},
    saves=(*TRAINER.saves, *OUTPUTS),
    implicit_restores=_script_restores,
)
