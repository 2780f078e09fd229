"""What a script built on the Trainer restores."""

from __future__ import annotations

import os
import re

from ckptcheck.jobs.common_flags import KEYWORDS
from ckptcheck.jobs.job import Job, latest_step
from ckptcheck.jobs.trainer import WEIGHTS, Flag, Trainer, each
from ckptcheck.records.findings import Fix
from ckptcheck.shell.disk import shown
from ckptcheck.shell.words import is_known

HUB_MODEL = Flag("weights", hub=True, always_path=True, holds=WEIGHTS)
HUB_FLAGS = {
    **each("model_name_or_path pretrained_model_name_or_path", HUB_MODEL),
    **each("tokenizer_name tokenizer_name_or_path", Flag("vocab", hub=True, always_path=True)),
    "config_name": Flag("file", hub=True, always_path=True),
    **each("train_file validation_file test_file", Flag("data", joined_by=",")),
}
_STEP_NAMES = r"(checkpoint-\d+|[\w.-]*(final|best|last|merged)[\w.-]*)(/.*)?|[^/]+\.\w+"
# What a training program's source holds if it does this.
_FINDS_LAST_CHECKPOINT = "get_last_checkpoint"
_RESIZES_EMBEDDING = "resize_token_embeddings"
_LOADS_MODEL = "from_pretrained"


def trainer_restores(job: Job, resumes_unasked: bool = False) -> None:
    if _LOADS_MODEL in job.source_text:
        job.resizes = _RESIZES_EMBEDDING in job.source_text
    asked = job.take("resume_from_checkpoint")
    resumes_unasked = resumes_unasked or _FINDS_LAST_CHECKPOINT in job.source_text
    resumes_unasked = resumes_unasked and not job.options.get("overwrite_output_dir")
    if asked and not asked.is_switch and asked.text.lower() not in KEYWORDS:
        inside = os.path.join(job.save or "", asked.text)
        # The diffusers examples take the name of a folder in the output folder.
        by_name = "/" not in asked.text and "basename" in job.source_text and job.exists(inside)
        need = job.need(asked, Flag("resume", holds=WEIGHTS), inside if by_name else None)
        job.needs.append(need._replace(remote=asked.text) if "://" in asked.text else need)
    elif asked and not asked.is_switch and _passes_on(job, asked.text):
        need = job.need(asked, Flag("resume"))
        effect = f"the Trainer takes {asked.text} for the name of a folder, and would stop"
        latest = latest_step(job.save)
        fix = f"Name the folder: {os.path.relpath(latest, job.folder)}" if latest else f"Drop {asked.flag}"
        job.needs.append(need._replace(effect=effect, fixes=(Fix(fix),)))
    elif asked or job.options.get("auto_resume_from_checkpoints") or resumes_unasked:
        latest, where = latest_step(job.save), asked or job.options.get(*job.trainer.saves)
        if latest and where and job.disk.find(latest).state == "present":
            need = job.need(where, Flag("resume", holds=WEIGHTS), latest)._replace(implicit=not asked)
            fixes = (Fix(f"Move {shown(latest)} out of the folder; its save was cut short"),)
            job.needs.append(need._replace(fixes=fixes) if need.found.state == "empty" else need)
        else:
            job.is_first_run = is_known(job.save or "")
    else:
        job.is_first_run = job.save is not None and not job.options.unread


def _passes_on(job: Job, keyword: str) -> bool:
    """Whether the program hands the flag to the Trainer without looking for this keyword itself."""
    text = job.source_text
    handed_on = (
        re.search(r"\.train\(\s*(resume_from_checkpoint\s*=\s*)?[\w.]+", text) and "TrainingArguments" in text
    )
    return bool(handed_on) and not re.search(rf"(?i)[\"']{keyword}[\"']|str2bool|strtobool", text)


HF_TRAINER = Trainer(
    "the Trainer",
    signs=(
        *(("model_name_or_path",), ("output_dir", "resume_from_checkpoint")),
        ("output_dir", "per_device_train_batch_size"),
    ),
    flags=HUB_FLAGS,
    saves=("output_dir",),
    saved_names=_STEP_NAMES,
    implicit_restores=trainer_restores,
    model_from="folder",
    needs_state=True,
    weights_alone=": name the checkpoint as the model, with a new output_dir",
)
