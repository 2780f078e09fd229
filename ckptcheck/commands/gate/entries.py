"""The commands that an entry can run. Its keys are read from the command's own options, so the two agree."""

from __future__ import annotations

import os
import shlex
from collections.abc import Callable, Mapping
from functools import cache
from importlib import import_module
from inspect import signature
from typing import Any, NamedTuple

from ckptcheck.reports.report import Report


class Kind(NamedTuple):
    wanted: str
    holds: Callable[[Any], bool]
    # From the config's value to the option's.
    given: Callable[[Any], Any] = lambda value: value


def _is_texts(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, str) and "\0" not in item for item in value)


def _words(texts: list[str]) -> tuple[str, ...]:
    """A list of words, or one text that holds them all."""
    try:
        return tuple(shlex.split(texts[0]) if len(texts) == 1 else texts)
    except ValueError:
        return tuple(texts)


TEXT = Kind("text in quotes", lambda value: _is_texts([value]) and value != "", os.path.expanduser)
TEXTS = Kind("a list of texts in quotes", _is_texts, tuple)
COUNT = Kind("a whole number above 0", lambda value: type(value) is int and value > 0)

# By an option's annotation.
_KINDS = {
    "str": TEXT,
    "int": COUNT,
    "bool": Kind("true or false", lambda value: isinstance(value, bool)),
    "tuple[str, ...]": TEXTS,
    "Mapping[str, Any]": Kind("a table such as { name = 1 }", lambda value: isinstance(value, dict)),
    "Mapping[str, str]": Kind(
        'a table such as { labels = 5, tags = "tags.txt" }',
        lambda value: isinstance(value, dict) and all(type(limit) in (int, str) for limit in value.values()),
        lambda table: {name: os.path.expanduser(str(limit)) for name, limit in table.items()},
    ),
}
# Options whose flag is spelled another way, and those that have no flag.
_KEYS = {"model_class": "class", "arguments": "arg", "fields": "field", "build": None, "path": None}


class Command(NamedTuple):
    # The keys that stand for its arguments. An entry needs exactly one of each group in `required`.
    arguments: Mapping[str, Kind]
    required: tuple[tuple[str, ...], ...]
    # The name, in the command's module, of what takes its options.
    options: str
    # From the entry's arguments to the function's.
    positional: Callable[[Mapping[str, Any]], tuple[Any, ...]]


COMMANDS = {
    "inspect": Command({"checkpoint": TEXT}, (("checkpoint",),), "inspect", lambda a: (a["checkpoint"],)),
    "diff": Command(
        {"checkpoint": TEXT, "target": TEXT},
        (("checkpoint",), ("target",)),
        "DiffOptions",
        lambda a: (a["checkpoint"], a["target"]),
    ),
    "vocab": Command(
        {"paths": TEXTS}, (("paths",),), "VocabOptions", lambda a: ([*map(os.path.expanduser, a["paths"])],)
    ),
    "launch": Command(
        {"script": TEXT, "args": TEXTS, "command": TEXTS},
        (("script", "command"),),
        "LaunchOptions",
        lambda a: (a.get("script"), [*a.get("command", ()), *a.get("args", ())]),
    ),
}


def keys_of(command: str) -> dict[str, Kind]:
    return {**COMMANDS[command].arguments, **{key: kind for key, (_, kind) in _options(command).items()}}


def run(command: str, settings: Mapping[str, Any]) -> Report:
    row, ask, holder = (
        COMMANDS[command],
        _member(command, command),
        _member(command, COMMANDS[command].options),
    )
    arguments = row.positional(
        {k: kind.given(settings[k]) for k, kind in row.arguments.items() if k in settings}
    )
    options = {
        name: kind.given(settings[k]) for k, (name, kind) in _options(command).items() if k in settings
    }
    report: Report = ask(*arguments, **options) if holder is ask else ask(*arguments, holder(**options))
    return report


def _member(command: str, name: str) -> Any:
    return getattr(import_module(f"ckptcheck.commands.{command}"), name)


@cache
def _options(command: str) -> dict[str, tuple[str, Kind]]:
    """Each key, with the option that it sets."""
    options = {}
    for name, parameter in signature(_member(command, COMMANDS[command].options)).parameters.items():
        if key := _KEYS.get(name, name):
            # An option may also take what only Python can give it.
            kind = next(
                (_KINDS[each] for each in str(parameter.annotation).split(" | ") if each in _KINDS), TEXT
            )
            options[key] = (name, kind._replace(given=_words) if name == "flags" else kind)
    return options
