"""How TRL's SFTTrainer and DPOTrainer prepare raw text."""

from __future__ import annotations

import re

from ckptcheck.jobs.job import Job
from ckptcheck.jobs.text_settings import length_setting, stated_template
from ckptcheck.records.errors import CannotCheck
from ckptcheck.records.raw_text import Cut, Recipe, TextPlan

DEFAULT_LENGTH = 1024
_TEMPLATE_SUFFIXES = (".jinja", ".j2")
_OWN_KEYS = {"model_name_or_path", "dataset_name"}
_LENGTHS = ("max_length", "max_seq_length")
# A script that names one of these gives the trainer other rows than the file's.
_REWRITES_ROWS = {"map", "formatting_func", "apply_chat_template", "rename_column", "rename_columns"}


def text_plan(job: Job) -> TextPlan | None:
    task, approximation = _task(job)
    if task is None:
        return None
    name = "max_seq_length" if "max_seq_length" in job.options.given else "max_length"
    length, setting = length_setting(job, name, DEFAULT_LENGTH)
    # ShareGPT's keys are renamed, but not its roles.
    recipe = Recipe(length, _cut(job), roles={}, length_setting=setting)
    recipe = _sft(job, recipe) if task == "sft" else recipe._replace(layouts=("chosen and rejected",))
    evaluates = (job.options.text("eval_strategy") or "no") != "no"
    return TextPlan(recipe, approximation, evaluates=evaluates)


def _task(job: Job) -> tuple[str | None, str]:
    """`sft` or `dpo`, and how a script may differ from TRL's own."""
    if job.program == "trl":
        return next((task for task in ("sft", "dpo") if job.options.shows(task)), None), ""
    if own := re.search(r"(?:^|/)trl[./]scripts[./](sft|dpo)(\.py)?$", job.command.words[0].text):
        return own[1], ""
    if not job.program and job.options.given.keys() >= _OWN_KEYS and job.options.get(*_LENGTHS):
        return "sft", "the config does not say which trainer reads it"
    names = job.code.names
    tasks = [task for task in ("sft", "dpo") if f"{task.upper()}Trainer" in names]
    takes_flags = "TrlParser" in names or "HfArgumentParser" in names
    if len(tasks) == 1 and takes_flags and _REWRITES_ROWS.isdisjoint(names):
        return tasks[0], "the script may change the rows, the tokenizer or the settings"
    return None, ""


def _cut(job: Job) -> Cut:
    if job.options.get("packing"):
        # Only the default way of packing cuts a long row; the others split it.
        return "keep start" if (job.options.text("packing_strategy") or "bfd") == "bfd" else "none"
    return "keep end" if job.options.text("truncation_mode") == "keep_end" else "keep start"


def _sft(job: Job, recipe: Recipe) -> Recipe:
    path = job.options.text("chat_template_path")
    if path and not path.endswith(_TEMPLATE_SUFFIXES):
        raise CannotCheck(f"TRL would first copy the template and the tokens of {path}")
    only_assistant = bool(job.options.get("assistant_only_loss"))
    stated = job.options.given.get("completion_only_loss")
    column = job.options.text("dataset_text_field")
    return recipe._replace(
        masks_chats=only_assistant,
        masks_twice=only_assistant,
        needs_blocks=only_assistant,
        masks_prompts=stated is None or stated.text.lower() not in ("false", "no", "0"),
        template=stated_template(job, path) if path else None,
        end_token=job.options.text("eos_token"),
        columns={column: "text"} if column else {},
        layouts=("prompt and completion", "messages", "ShareGPT", "text"),
    )
