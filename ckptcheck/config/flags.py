"""A training command's flags as settings, read without the parser that they were written for."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from ckptcheck.config.setting_values import typed


def flag_settings(words: Sequence[str], short: Mapping[str, str] | None = None) -> dict[str, Any]:
    """`--max-epoch 3`, `--lr=0.1`, a bare `--fp16`, and Hydra's `model.dim=8`. The last of a name wins."""
    values: dict[str, list[str]] = {}
    waiting: list[str] | None = None
    for word in words:
        name, equals, value = word.partition("=")
        if word.startswith("-") and isinstance(typed(word), str):
            name = (short or {}).get(name, name).lstrip("-").replace("-", "_")
            values[name] = [value] if equals else []
            waiting = None if equals else values[name]
        elif equals and waiting != []:
            values[name.lstrip("+")], waiting = [value], None
        elif waiting is not None:
            waiting.append(word)
    return {name: _value(given) for name, given in values.items() if name}


def training_flags(words: Sequence[str]) -> tuple[dict[str, Any], tuple[str, ...]]:
    """The settings that say how a model is trained, and the names of the others."""
    from ckptcheck.config.setting_names import kind_of, name_of

    settings = flag_settings(words)
    run = {name: value for name, value in settings.items() if kind_of(name_of([name])) == "training"}
    return run, tuple(name for name in settings if name not in run)


def literal(text: str) -> Any:
    """A Python literal, or else the text itself."""
    import ast
    import warnings

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        return text


def overridden(settings: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """`a.b` reaches into a table; a bare name replaces the setting of that name, however deep it is."""
    result = dict(settings)
    for name, value in overrides.items():
        first, dot, rest = name.partition(".")
        holders = [key for key, inner in result.items() if _holds(inner, name)]
        if dot:
            inner = result.get(first)
            result[first] = overridden(inner if isinstance(inner, Mapping) else {}, {rest: value})
        elif name not in result and len(holders) == 1:
            result[holders[0]] = overridden(result[holders[0]], {name: value})
        else:
            result[name] = value
    return result


def _holds(table: Any, name: str) -> bool:
    return isinstance(table, Mapping) and (name in table or any(_holds(v, name) for v in table.values()))


def _value(words: list[str]) -> Any:
    return True if not words else typed(words[0]) if len(words) == 1 else [typed(word) for word in words]
