"""What TRL's commands, and scripts that take its flags, restore."""

from __future__ import annotations

import re
import shutil
from dataclasses import replace
from pathlib import Path

from ckptcheck.config.options import Option
from ckptcheck.frameworks.huggingface.launch import HF_TRAINER, listed, never_passes_on, trainer_restores
from ckptcheck.frameworks.peft.launch import LoraChoice
from ckptcheck.jobs.facts import AtWord, ResumeIgnored
from ckptcheck.jobs.job import Job
from ckptcheck.jobs.program import Program, read_program
from ckptcheck.records.errors import CannotCheck
from ckptcheck.records.facts.trainers import ResumeRefused
from ckptcheck.shell.disk import shown

# Of its `ModelConfig`.
_LORA_DEFAULTS = {"lora_r": 16, "lora_alpha": 32, "use_rslora": False, "use_dora": False}


def _restores(job: Job) -> None:
    is_own_command = job.program == "trl"
    if is_own_command and job.states_everything and job.options.get("use_peft"):
        job.assumed |= _LORA_DEFAULTS
    if is_own_command and (asked := job.options.get("resume_from_checkpoint")):
        _check_that_it_resumes(job, asked)
    trainer_restores(job, is_stock=is_own_command)


def _check_that_it_resumes(job: Job, asked: Option) -> None:
    """Only recent releases hand the flag to `train()`, so the installed one is read."""
    script = _installed_script(job)
    if script is None:
        cause = f"no installed TRL was found, and only recent releases act on {asked.flag}"
        advice = "Run launch where trl is on the PATH"
        doubt = ResumeRefused(
            None, cause, "an older one would silently start over", (advice,), severity="note"
        )
        job.faults.append(doubt.given(AtWord(asked.word)))
    elif never_passes_on(script):
        why = f"{shown(script.path)} calls the Trainer's train() without it"
        ignored = ResumeIgnored(None, asked.flag, why, "Upgrade TRL: pip install -U trl")
        # A script may activate another environment first.
        job.faults.append(ignored.given(AtWord(asked.word), "warning" if asked.word.spot.path else None))


def _installed_script(job: Job) -> Program | None:
    name = job.command.words[0].text
    program = shutil.which(job.path(name) if "/" in name else name, path=job.command.environment.get("PATH"))
    verb = next((word.text for word in job.options.positional), "")
    if program is None or not verb.isidentifier():
        return None
    prefix = Path(program).resolve().parent.parent
    path = next(prefix.glob(f"lib/python*/*-packages/trl/scripts/{verb}.py"), None)
    try:
        return read_program(str(path)) if path else None
    except CannotCheck:
        return None


def _tuning(job: Job) -> LoraChoice | None:
    if not job.options.get("use_peft"):
        return LoraChoice(is_adapter=False) if job.program == "trl" else None
    given = None if job.options.get("lora_target_parameters") else job.options.get("lora_target_modules")
    targets = listed(given)
    # One value that is no plain name is a regular expression.
    is_pattern = len(targets) == 1 and not re.fullmatch(r"[\w.]+", targets[0])
    kept_whole = listed(job.options.get("lora_modules_to_save"))
    return LoraChoice(True, targets[0] if is_pattern else targets, given, kept_whole)


TRAINER = replace(
    HF_TRAINER,
    name="TRL",
    programs="trl",
    signs=(("model_name_or_path", "use_peft"),),
    implicit_restores=_restores,
    tuning=_tuning,
)
