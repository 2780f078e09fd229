"""How LLaMA-Factory prepares raw text, as near as can be told without its templates."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ckptcheck.jobs.job import Job
from ckptcheck.jobs.text_settings import length_setting, names_in_table
from ckptcheck.records.raw_text import SHAREGPT_ROLES, Recipe, TextPlan

DEFAULT_LENGTH = 2048
# Its names for an entry's `columns` and `tags`, and the usual name of what each points at.
_ALPACA = {"prompt": "instruction", "query": "input", "response": "output", "system": "system"}
_SHAREGPT = {"messages": "conversations", "system": "system", "role_tag": "from", "content_tag": "value"}
_ROLES = {"user_tag": "user", "assistant_tag": "assistant", "system_tag": "system"}


def text_plan(job: Job, entry: Mapping[str, Any]) -> TextPlan | None:
    formatting = entry.get("formatting", "alpaca")
    if (job.options.text("stage") or "sft") != "sft" or formatting not in ("alpaca", "sharegpt"):
        return None
    stated = names_in_table(entry.get("columns")) | names_in_table(entry.get("tags"))
    usual = _ALPACA if formatting == "alpaca" else _SHAREGPT
    length, setting = length_setting(job, "cutoff_len", DEFAULT_LENGTH)
    masks = not job.options.get("train_on_prompt")
    added = ",".join(job.options.text(name) or "" for name in ("add_tokens", "add_special_tokens"))
    recipe = Recipe(
        length,
        "keep end" if job.options.get("mask_history") else "share",
        masks_chats=masks,
        masks_prompts=masks,
        added_tokens=tuple(token.strip() for token in added.split(",") if token.strip()),
        layouts=("Alpaca",) if formatting == "alpaca" else ("ShareGPT",),
        columns={stated[key]: name for key, name in usual.items() if key in stated},
        roles=SHAREGPT_ROLES | {stated[key]: role for key, role in _ROLES.items() if key in stated},
        trainer="LLaMA-Factory",
        length_setting=setting,
    )
    template = job.options.text("template")
    own = f"its template {template}" if template else "its imitation of the model's template"
    approximation = f"{own} may add a system text, and a few tokens to each turn"
    return TextPlan(recipe, approximation, has_own_template=True)
