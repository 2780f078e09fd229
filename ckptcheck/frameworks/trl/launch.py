"""What TRL's commands, and scripts that take its flags, restore."""

from __future__ import annotations

import re
from dataclasses import replace

from ckptcheck.frameworks.huggingface.launch import HF_TRAINER, listed, trainer_restores
from ckptcheck.frameworks.peft.launch import LoraChoice
from ckptcheck.jobs.job import Job


def _restores(job: Job) -> None:
    trainer_restores(job, is_stock=job.program == "trl")


def _tuning(job: Job) -> LoraChoice | None:
    if not job.options.get("use_peft"):
        return LoraChoice(is_adapter=False) if job.program == "trl" else None
    given = None if job.options.get("lora_target_parameters") else job.options.get("lora_target_modules")
    targets = listed(given)
    # One value that is no plain name is a regular expression.
    is_pattern = len(targets) == 1 and not re.fullmatch(r"[\w.]+", targets[0])
    return LoraChoice(True, targets[0] if is_pattern else targets, given)


TRAINER = replace(
    HF_TRAINER,
    name="TRL",
    programs="trl",
    signs=(("model_name_or_path", "use_peft"),),
    implicit_restores=_restores,
    tuning=_tuning,
)
