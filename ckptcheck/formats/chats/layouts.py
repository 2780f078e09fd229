"""The ways in which people lay a row out, each read as what the trainer encodes."""

from __future__ import annotations

import json
from collections.abc import Mapping
from os.path import commonprefix
from typing import Any, NamedTuple, TypeAlias

from ckptcheck.records.raw_text import Layout, Recipe

Messages: TypeAlias = list[dict[str, Any]]

LAYOUT_COLUMNS: dict[Layout, tuple[str, ...]] = {
    "chosen and rejected": ("chosen", "rejected"),
    "prompt and completion": ("prompt", "completion"),
    "messages": ("messages",),
    "ShareGPT": ("conversations",),
    "Alpaca": ("instruction", "output"),
    "text": ("text",),
}


class IncompleteRow(Exception):
    """Says what a record lacks, or holds in place of text."""


class Example(NamedTuple):
    """One sequence to encode: a string, or messages for the template."""

    content: str | Messages
    # How many characters or messages of it are the prompt, where the row has one.
    prompt: int | None
    # What else the template is given.
    keywords: Mapping[str, Any] = {}


def _renamed(values: dict[str, Any], recipe: Recipe) -> dict[str, Any]:
    if not recipe.columns:
        return values
    return values | {usual: values[name] for name, usual in recipe.columns.items() if name in values}


def layout_of(values: dict[str, Any], recipe: Recipe) -> Layout | None:
    values = _renamed(values, recipe)
    for layout in recipe.layouts:
        if all(_is_text(values.get(name)) for name in LAYOUT_COLUMNS[layout]):
            return layout
    return None


def examples_of(values: dict[str, Any], layout: Layout, recipe: Recipe) -> list[Example]:
    """Two for a pair, and else one."""
    values = _renamed(values, recipe)
    for name in LAYOUT_COLUMNS[layout]:
        if values.get(name) is None:
            raise IncompleteRow(f"it has no {name}")
    keywords = _keywords(values)
    if layout == "text":
        return [Example(_string(values, "text"), None)]
    if layout in ("messages", "ShareGPT"):
        name = "messages" if layout == "messages" else "conversations"
        return [Example(_system(values, layout) + _messages(values, name, recipe), None, keywords)]
    if layout == "prompt and completion":
        return [_completed(_side(values, "prompt", recipe), _side(values, "completion", recipe), keywords)]
    if layout == "Alpaca":
        return [_completed(_instruction(values), _string(values, "output"), keywords)]
    return _pair(values, recipe, keywords)


def has_answer(example: Example) -> bool:
    if example.prompt is not None or isinstance(example.content, str):
        return example.prompt is not None
    return any(message["role"] == "assistant" for message in example.content)


def has_empty_answer(example: Example) -> bool:
    content, prompt, _ = example
    if isinstance(content, str):
        return not content[prompt or 0 :].strip()
    return any(m["role"] == "assistant" and _is_blank(m) for m in content[prompt or 0 :])


def has_media(values: Mapping[str, Any], example: Example) -> bool:
    if any(values.get(name) for name in ("image", "images", "videos", "audios")):
        return True
    if isinstance(example.content, str):
        return False
    lists = (m["content"] for m in example.content if isinstance(m.get("content"), list))
    return any(isinstance(part, dict) and part.get("type") != "text" for parts in lists for part in parts)


def _is_blank(message: Mapping[str, Any]) -> bool:
    content = message.get("content") or ""
    return isinstance(content, str) and not content.strip() and not message.get("tool_calls")


def _is_text(value: Any) -> bool:
    return isinstance(value, str) or (isinstance(value, list) and bool(value) and isinstance(value[0], dict))


def _string(values: Mapping[str, Any], name: str) -> str:
    text = values.get(name)
    if not isinstance(text, str):
        raise IncompleteRow(f"its {name} is no string")
    return text


def _side(values: Mapping[str, Any], name: str, recipe: Recipe) -> str | Messages:
    side = values[name]
    return side if isinstance(side, str) else _messages(values, name, recipe)


def _messages(values: Mapping[str, Any], name: str, recipe: Recipe) -> Messages:
    listed = _unpacked(values, name)
    if not isinstance(listed, list) or not listed or not all(isinstance(each, dict) for each in listed):
        raise IncompleteRow(f"its {name} is no list of messages")
    messages = []
    for given in listed:
        message = {key: value for key, value in _renamed(given, recipe).items() if value is not None}
        if "from" in message:
            message["role"] = message.pop("from")
        if "value" in message:
            message["content"] = message.pop("value")
        role = message.get("role")
        if not isinstance(role, str):
            raise IncompleteRow("a message has no role")
        if "content" not in given and message.keys().isdisjoint(("content", "tool_calls")):
            raise IncompleteRow("a message has no content")
        message["role"] = recipe.roles.get(role, role)
        messages.append(message)
    return messages


def _unpacked(values: Mapping[str, Any], name: str) -> Any:
    """A table holds a list in one cell as JSON."""
    value = values.get(name)
    try:
        return json.loads(value) if isinstance(value, str) and value else value
    except (ValueError, RecursionError):
        raise IncompleteRow(f"its {name} is a string that is no JSON") from None


def _keywords(values: Mapping[str, Any]) -> dict[str, Any]:
    further = values.get("chat_template_kwargs")
    keywords = dict(further) if isinstance(further, dict) else {}
    if tools := _unpacked(values, "tools"):
        keywords["tools"] = tools
    return keywords


def _system(values: Mapping[str, Any], layout: Layout) -> Messages:
    """Only these layouts keep the system message in a column of its own."""
    if layout in ("ShareGPT", "Alpaca") and values.get("system"):
        return [{"role": "system", "content": _string(values, "system")}]
    return []


def _instruction(values: Mapping[str, Any]) -> Messages:
    messages = _system(values, "Alpaca")
    history = values.get("history")
    for turn in history if isinstance(history, list) else ():
        if not isinstance(turn, list) or len(turn) != 2:
            raise IncompleteRow("its history is no list of pairs")
        messages += [{"role": "user", "content": turn[0]}, {"role": "assistant", "content": turn[1]}]
    parts = [_string(values, name) for name in ("instruction", "input") if values.get(name)]
    return [*messages, {"role": "user", "content": "\n".join(parts)}]


def _completed(prompt: str | Messages, answer: str | Messages, keywords: Mapping[str, Any]) -> Example:
    if isinstance(prompt, list):
        reply = [{"role": "assistant", "content": answer}] if isinstance(answer, str) else answer
        return Example(prompt + reply, len(prompt), keywords)
    if isinstance(answer, list):
        raise IncompleteRow("its prompt is a string, and its answer a list of messages")
    return Example(prompt + answer, len(prompt))


def _pair(values: dict[str, Any], recipe: Recipe, keywords: Mapping[str, Any]) -> list[Example]:
    chosen, rejected = (_side(values, name, recipe) for name in ("chosen", "rejected"))
    if type(chosen) is not type(rejected):
        raise IncompleteRow("only one of chosen and rejected is a list of messages")
    prompt: str | Messages
    if isinstance(values.get("prompt"), type(chosen)):
        prompt = _side(values, "prompt", recipe)
    elif isinstance(chosen, str) and values.get("instruction"):
        prompt = _instruction(values)
    else:
        shared = _shared_start(chosen, rejected)
        prompt, chosen, rejected = chosen[:shared], chosen[shared:], rejected[shared:]
    return [_completed(prompt, answer, keywords) for answer in (chosen, rejected)]


def _shared_start(chosen: str | Messages, rejected: str | Messages) -> int:
    """The length of a prompt that both sides spell out. A space before the answers is theirs."""
    if isinstance(chosen, str) and isinstance(rejected, str):
        return len(commonprefix([chosen, rejected]).removesuffix(" "))  # noqa: RUF071
    differing = (at for at, (one, other) in enumerate(zip(chosen, rejected, strict=False)) if one != other)
    return next(differing, min(len(chosen), len(rejected)) - 1)
