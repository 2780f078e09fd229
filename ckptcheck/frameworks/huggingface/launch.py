"""What a script built on the Trainer restores."""

from __future__ import annotations

import os
import re

from ckptcheck.jobs.common_flags import KEYWORDS
from ckptcheck.jobs.facts import LoaderRefuses
from ckptcheck.jobs.job import Job, RequiredPath, latest_step, names_in
from ckptcheck.jobs.trainer import WEIGHTS, Flag, Trainer, each
from ckptcheck.records.checkpoint import Checkpoint
from ckptcheck.records.facts import Fact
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
_CONFIGS = frozenset({"config.json", "adapter_config.json", "model_index.json"})
_LOADED_NAMES = r"(adapter_)?model.*\.safetensors|(adapter|(diffusion_)?pytorch)_model|model_index|.*\.gguf"
# What a training program's code names if it does this.
_FINDS_LAST_CHECKPOINT = "get_last_checkpoint"
_RESIZES_EMBEDDING = "resize_token_embeddings"
_LOADS_MODEL = "from_pretrained"


def trainer_restores(job: Job, resumes_unasked: bool = False) -> None:
    if _LOADS_MODEL in job.code.names:
        job.resizes = _RESIZES_EMBEDDING in job.code.names
    asked = job.take("resume_from_checkpoint")
    resumes_unasked = resumes_unasked or _FINDS_LAST_CHECKPOINT in job.code.names
    resumes_unasked = resumes_unasked and not job.options.get("overwrite_output_dir")
    if asked and not asked.is_switch and asked.text.lower() not in KEYWORDS:
        inside = os.path.join(job.save or "", asked.text)
        # The diffusers examples take the name of a folder in the output folder.
        by_name = "/" not in asked.text and "basename" in job.code.names and job.exists(inside)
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
    code = job.code
    is_handed_on = any(call.args or call.keywords for call in code.calls("train"))
    converts = keyword.lower() in code.texts or {"str2bool", "strtobool"} & code.names
    return is_handed_on and any(name.endswith("TrainingArguments") for name in code.names) and not converts


def _refusal(job: Job, need: RequiredPath, checkpoint: Checkpoint) -> Fact | None:
    """Other code may take the same flags, so its program must be known to use transformers."""
    folder = checkpoint.source
    is_known_loader = job.trainer.programs or _LOADS_MODEL in job.code.names
    if not is_known_loader or (need.role == "weights" and "from_single_file" in job.code.names):
        return None
    if need.role == "resume" and folder.is_file() and "Trainer" in job.code.names:
        advice = f"Name its folder, {folder.parent}"
        return LoaderRefuses(folder.path, "the Trainer", "is a file, and a resume takes a folder", advice)
    if need.role != "weights" or not folder.is_dir() or "config" in job.code.names:
        return None
    names = names_in(folder.path)
    if _CONFIGS.isdisjoint(names) and not job.options.get("config_name", "base_model_config"):
        return LoaderRefuses(folder.path, _LOADS_MODEL, "has no config.json", "Copy the whole folder again")
    is_found = any(re.match(_LOADED_NAMES, name) for name in names)
    if checkpoint.files and not is_found and "transformers_weights" not in checkpoint.settings:
        lack = f"has its weights in {checkpoint.files[0].name}, a name that is not looked for"
        return LoaderRefuses(folder.path, _LOADS_MODEL, lack, "Save the model again with save_pretrained")
    return None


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
    refusal=_refusal,
    weights_alone=": name the checkpoint as the model, with a new output_dir",
)
