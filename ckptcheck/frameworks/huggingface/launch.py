"""What a script built on the Trainer restores."""

from __future__ import annotations

import ast
import os
import re

from ckptcheck.config.options import Option
from ckptcheck.frameworks.huggingface.folder import refused_index
from ckptcheck.jobs.common_flags import KEYWORDS
from ckptcheck.jobs.contents import MODEL_CONFIGS
from ckptcheck.jobs.facts import AtWord, LoaderRefuses, ResumeIgnored
from ckptcheck.jobs.job import Job, RequiredPath, latest_step, names_in
from ckptcheck.jobs.program import Program
from ckptcheck.jobs.trainer import WEIGHTS, Flag, Trainer, each
from ckptcheck.records.checkpoint import Checkpoint
from ckptcheck.records.facts import Fact
from ckptcheck.records.facts.circumstances import LoadIsRestricted
from ckptcheck.records.facts.trainers import ResumeRefused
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
_LOADED_NAMES = r"(adapter_)?model.*\.safetensors|(adapter|(diffusion_)?pytorch)_model|model_index|.*\.gguf"
# What a training program's code names if it does this.
_FINDS_LAST_CHECKPOINT = "get_last_checkpoint"
_RESIZES_EMBEDDING = "resize_token_embeddings"
_LOADS_MODEL = "from_pretrained"
_RESUMES_ITSELF = "auto_resume_from_checkpoints"
_PACKAGES = ("transformers", "trl")


def trainer_restores(job: Job, resumes_unasked: bool = False, is_stock: bool = False) -> None:
    """`is_stock` says that the program is known to hand its arguments to the Trainer as they are."""
    if _LOADS_MODEL in job.code.names:
        job.resizes = _RESIZES_EMBEDDING in job.code.names
    if job.states_everything and (is_stock or _takes_optimizer_from_flags(job)):
        job.assumed["optim"] = "adamw_torch"
    asked = job.take("resume_from_checkpoint")
    if asked and never_passes_on(job.code):
        advice = "Call train(resume_from_checkpoint=args.resume_from_checkpoint)"
        ignore_resume(job, asked, f"{shown(job.code.path)} calls the Trainer's train() without it", advice)
        return
    if asked and not asked.is_switch:
        if asked.text.lower() not in KEYWORDS:
            _need_named_step(job, asked)
            return
        if job.program == "trl" or _passes_on(job, asked.text):
            _need_keyword_as_folder(job, asked)
            return
    looks_for_last = resumes_unasked or _FINDS_LAST_CHECKPOINT in job.code.names
    takes_last = looks_for_last and not job.options.get("overwrite_output_dir")
    if asked or job.options.get(_RESUMES_ITSELF) or takes_last:
        _need_latest_step(job, asked, is_stock)
    else:
        job.is_first_run = job.save is not None and not job.options.unread


def _need_named_step(job: Job, asked: Option) -> None:
    inside = os.path.join(job.save or "", asked.text)
    # The diffusers examples take the name of a folder in the output folder.
    by_name = "/" not in asked.text and "basename" in job.code.names and job.exists(inside)
    need = job.need(asked, Flag("resume", holds=WEIGHTS), inside if by_name else None)
    job.needs.append(need._replace(remote=asked.text) if "://" in asked.text else need)


def _need_keyword_as_folder(job: Job, asked: Option) -> None:
    """For a word such as `latest` that reaches the Trainer, which knows none."""
    need = job.need(asked, Flag("resume"))
    effect = f"the Trainer takes {asked.text} for the name of a folder, and would stop"
    latest = latest_step(job.save)
    fix = f"Name the folder: {os.path.relpath(latest, job.folder)}" if latest else f"Drop {asked.flag}"
    job.needs.append(need._replace(effect=effect, fixes=(Fix(fix),)))


def _need_latest_step(job: Job, asked: Option | None, is_stock: bool) -> None:
    latest = latest_step(job.save)
    where = asked or job.options.get(*job.trainer.saves, _RESUMES_ITSELF)
    if latest and where and job.disk.find(latest).state == "present":
        need = job.need(where, Flag("resume", holds=WEIGHTS), latest)._replace(implicit=not asked)
        fixes = (Fix(f"Move {shown(latest)} out of the folder; its save was cut short"),)
        job.needs.append(need._replace(fixes=fixes) if need.found.state == "empty" else need)
    elif asked and asked.is_switch and job.save and (is_stock or _passes_on_as_it_is(job)):
        _need_any_step(job, asked, job.save)
    else:
        job.is_first_run = is_known(job.save or "")


def ignore_resume(job: Job, asked: Option, why: str, advice: str) -> None:
    job.faults.append(ResumeIgnored(None, asked.flag, why, advice).given(AtWord(asked.word)))


def listed(option: Option | None) -> list[str]:
    """The values of a flag that takes several, or none where only running could tell one."""
    if option is None or option.is_switch:
        return []
    values = list(option.items or (option.text, *option.following))
    return values if all(map(is_known, values)) else []


def _need_any_step(job: Job, asked: Option, save: str) -> None:
    need = job.need(asked, Flag("resume"), os.path.join(save, "checkpoint-1"))
    if need.found.state == "absent":
        cause = f"{asked.flag} is true, and {shown(save)} holds no checkpoint-N"
        effect = "the Trainer would stop with a ValueError"
        refusal = ResumeRefused(None, cause, effect, (f"Drop {asked.flag} for the first run",))
        job.faults.append(refusal.given(AtWord(asked.word), "warning" if job.command.depends_on else None))
    else:
        job.needs.append(need)


def _builds_stock_trainer(code: Program) -> bool:
    """Whether it makes a trainer of the library's, and none that may have another `train`."""
    made = [name for name in code.names if name.endswith("Trainer") and any(code.calls(name))]
    has_own = any(function.name == "train" and function not in code.tree.body for function in code.functions)
    return bool(made) and not has_own and all(code.imported.get(name) in _PACKAGES for name in made)


def never_passes_on(code: Program) -> bool:
    calls = [call for call in code.calls("train") if isinstance(call.func, ast.Attribute)]
    is_mentioned = "resume_from_checkpoint" in code.names | code.texts
    is_bare = bool(calls) and not any(call.args or call.keywords for call in calls)
    return is_bare and not is_mentioned and _builds_stock_trainer(code)


def _passes_on_as_it_is(job: Job) -> bool:
    calls = job.code.calls("train")
    values = (value for call in calls for value in (*call.args, *(each.value for each in call.keywords)))
    is_direct = any(isinstance(v, ast.Attribute) and v.attr == "resume_from_checkpoint" for v in values)
    return is_direct and not job.tested and _FINDS_LAST_CHECKPOINT not in job.code.names


def _takes_optimizer_from_flags(job: Job) -> bool:
    code = job.code
    parses = not code.names.isdisjoint(("HfArgumentParser", "TrlParser"))
    return parses and not any("optim" in name for name in code.names) and _builds_stock_trainer(code)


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
    if need.role == "resume" and folder.is_file() and _is_the_trainer(job):
        advice = f"Name its folder, {folder.parent}"
        return LoaderRefuses(folder.path, "the Trainer", "is a file, and a resume takes a folder", advice)
    if need.role == "resume" and folder.is_dir():
        return _without_deepspeed_state(job, checkpoint)
    if need.role != "weights" or not folder.is_dir() or "config" in job.code.names:
        return None
    names = names_in(folder.path)
    if MODEL_CONFIGS.isdisjoint(names) and not job.options.get("config_name", "base_model_config"):
        return LoaderRefuses(folder.path, _LOADS_MODEL, "has no config.json", "Copy all of the folder again")
    is_found = any(re.match(_LOADED_NAMES, name) for name in names)
    if checkpoint.files and not is_found and "transformers_weights" not in checkpoint.settings:
        lack = f"has its weights in {checkpoint.files[0].name}, a name that is not looked for"
        return LoaderRefuses(folder.path, _LOADS_MODEL, lack, "Save the model again with save_pretrained")
    return refused_index(checkpoint)


def _is_the_trainer(job: Job) -> bool:
    return bool(job.trainer.programs) or "Trainer" in job.code.names or _builds_stock_trainer(job.code)


def _without_deepspeed_state(job: Job, checkpoint: Checkpoint) -> Fact | None:
    is_saved = any(name.startswith("global_step") for name in names_in(checkpoint.source.path))
    if is_saved or not job.options.get("deepspeed"):
        return None
    return ResumeRefused(
        checkpoint.path,
        f"{checkpoint.path} has no global_step folder, from which DeepSpeed resumes",
        "the Trainer would stop, finding no valid checkpoint",
        (
            "Resume from a checkpoint that was saved with DeepSpeed, and without save_only_model",
            f"Or start from the weights alone{job.trainer.weights_alone}",
        ),
    )


def _judge_classes(job: Job, need: RequiredPath, checkpoint: Checkpoint, fact: Fact) -> Fact | None:
    is_known_loader = job.trainer.programs or _LOADS_MODEL in job.code.names
    is_of_weights = checkpoint.source.is_dir() and fact.path in [file.path for file in checkpoint.files]
    is_lifted = not job.code.names.isdisjoint(("weights_only", "add_safe_globals", "safe_globals"))
    if need.role != "weights" or not is_known_loader or not is_of_weights or is_lifted:
        return None
    advice = "If you trust the file, load it with weights_only=False and save its tensors alone"
    return fact.given(LoadIsRestricted(_LOADS_MODEL, advice), "error")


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
    judge_classes=_judge_classes,
    weights_alone=": name the checkpoint as the model, with a new output_dir",
)
