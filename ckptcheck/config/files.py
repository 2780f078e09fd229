"""Config files that a command names. Their keys become options, which the command line overrides."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from typing import Any

from ckptcheck.config.options import Option, Options, plain
from ckptcheck.config.setting_names import INHERITS
from ckptcheck.files.text import MAX_CONFIG_BYTES, read_document, read_text
from ckptcheck.records.errors import over_limit
from ckptcheck.records.source import Source
from ckptcheck.shell.disk import resolve, shown
from ckptcheck.shell.words import SourceSpan, Word, unknown

MAX_CONFIG_FILES = 50
MAX_KEYS = 20_000
_MAX_REFERENCES = 20
_MAX_VALUE_CHARS = 4096

_REFERENCE = re.compile(r"\$\{([^${}]*)\}")


def add_config(path: str, options: Options, prefix: str = "", seen: set[str] | None = None) -> None:
    """Raises CannotCheck for a file that does not parse, or is past a limit."""
    seen = set() if seen is None else seen
    if path in seen:
        return
    if len(seen) >= MAX_CONFIG_FILES:
        raise over_limit(shown(path), "files that one config is made of", MAX_CONFIG_FILES)
    seen.add(path)
    source = Source(shown(path))
    text = read_text(source, MAX_CONFIG_BYTES)
    document = read_document(source)
    if not isinstance(document, dict):
        return
    prefix = "" if re.search(r"@package\s+_global_", text[:200]) else prefix
    content = text.encode("utf-8", "replace")
    whole = SourceSpan(source.path, content, 0, len(content))
    for place, (keys, value) in enumerate(_leaves(document, ())):
        if place >= MAX_KEYS:
            raise over_limit(source, "keys", MAX_KEYS)
        items = tuple(map(str, value)) if isinstance(value, list) else ()
        word = Word(",".join(items) if value is None or isinstance(value, list) else str(value), whole)
        option = Option(prefix + ".".join(keys), word, isinstance(value, bool), keys, items)
        options.add(option, wins=False)
    for name, group in _inherited(document, options):
        parent = resolve(os.path.dirname(path), name)
        if os.path.isfile(parent):
            add_config(parent, options, prefix + group, seen)


def fill_references(options: Options, environment: Mapping[str, str]) -> None:
    """Resolve OmegaConf's `${a.b}` and `${oc.env:NAME}`; any other resolver is known only when it runs."""

    def value(match: re.Match[str]) -> str:
        resolver, _, argument = match[1].partition(":")
        if resolver in ("oc.env", "env") and argument:
            name, has_default, default = argument.partition(",")
            return environment.get(
                name.strip(), default.strip(" '\"") if has_default else unknown(f"${name}")
            )
        other = None if argument else options.given.get(plain(match[1]))
        return other.text if other else unknown(f"$({match[1]})")

    for option in [option for option in options.given.values() if "${" in option.text]:
        text = option.text
        for _ in range(_MAX_REFERENCES):
            text = _REFERENCE.sub(value, text) if len(text) <= _MAX_VALUE_CHARS else text
        options.add(
            option._replace(word=option.word._replace(text=unknown(option.text) if "${" in text else text))
        )


def _leaves(value: Any, keys: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Any]]:
    if isinstance(value, dict) and value:
        for key, inner in value.items():
            yield from _leaves(inner, (*keys, str(key)))
    elif isinstance(value, list):
        yield keys, [item for item in value if not isinstance(item, dict | list)]
    else:
        yield keys, None if value == {} else value


def _inherited(document: Mapping[str, Any], options: Options) -> Iterator[tuple[str, str]]:
    """The files beneath this one, the one that wins first, each with the group that its keys go under."""
    for key in INHERITS:
        names = document.get(key) or []
        yield from ((str(name), "") for name in reversed(names if isinstance(names, list) else [names]))
    defaults = document.get("defaults")
    for entry in reversed(defaults if isinstance(defaults, list) else []):
        for group, choice in entry.items() if isinstance(entry, dict) else [("", entry)]:
            chosen = options.given[group].text if group in options.given else choice
            if isinstance(chosen, str) and isinstance(group, str):
                name = os.path.join(group, chosen.removesuffix(".yaml") + ".yaml")
                yield name, group.replace("/", ".") + "." if group else ""
