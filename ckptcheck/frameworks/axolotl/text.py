"""How axolotl prepares raw text, as near as can be told without its prompts."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ckptcheck.jobs.job import Job
from ckptcheck.jobs.text_settings import length_setting, names_in_table, stated_template
from ckptcheck.records.raw_text import SHAREGPT_ROLES, ChatTemplate, Recipe, TextPlan

DEFAULT_LENGTH = 512


def text_plan(job: Job, entry: Mapping[str, Any]) -> TextPlan | None:
    length, setting = length_setting(job, "sequence_len", DEFAULT_LENGTH)
    masks = not job.options.get("train_on_inputs")
    specials, tokens = names_in_table(job.config.get(("special_tokens",))), job.options.get("tokens")
    recipe = Recipe(
        length,
        "keep start" if job.options.text("excess_length_strategy") == "truncate" else "drop",
        masks_chats=masks,
        masks_prompts=masks,
        end_token=specials.get("eos_token"),
        added_tokens=(*specials.values(), *(tokens.items if tokens else ())),
        trainer="axolotl",
        length_setting=setting,
    )
    kind = entry.get("type")
    if kind == "chat_template":
        return _chats(job, entry, recipe)
    if kind == "alpaca":
        approximation = "its own prompt for Alpaca adds some 50 tokens to a row"
        return TextPlan(recipe._replace(layouts=("Alpaca",)), approximation, has_own_template=True)
    if kind == "completion":
        columns = {str(entry.get("field") or "text"): "text"}
        return TextPlan(
            recipe._replace(cut="none", layouts=("text",), columns=columns), "it splits long text"
        )
    return None


def _chats(job: Job, entry: Mapping[str, Any], recipe: Recipe) -> TextPlan:
    columns = {name: usual for usual, name in names_in_table(entry.get("message_property_mappings")).items()}
    columns[str(entry.get("field_messages") or "messages")] = "messages"
    for usual in ("role", "content"):
        if name := entry.get(f"message_field_{usual}"):
            columns[str(name)] = usual
    roles, stated = dict(SHAREGPT_ROLES), entry.get("roles")
    for role, names in stated.items() if isinstance(stated, Mapping) else ():
        roles |= dict.fromkeys(map(str, names if isinstance(names, list) else ()), str(role))
    recipe = recipe._replace(layouts=("messages",), columns=columns, roles=roles)
    choice = entry.get("chat_template") or job.options.text("chat_template")
    jinja = entry.get("chat_template_jinja") or job.config.get(("chat_template_jinja",))
    if isinstance(jinja, str) and choice in (None, "jinja"):
        is_file = "{" not in jinja
        template = stated_template(job, jinja) if is_file else ChatTemplate("chat_template_jinja", jinja)
        recipe = recipe._replace(template=template)
    elif choice not in (None, "tokenizer_default"):
        return TextPlan(
            recipe, f"its template {choice} may differ by some tokens a turn", has_own_template=True
        )
    return TextPlan(recipe, "it may train one or two tokens more or fewer of each answer")
