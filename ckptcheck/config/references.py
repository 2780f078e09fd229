"""The references that need no OmegaConf: `${a.b}`, `${.sibling}`, `${oc.env:NAME}` and the working folder."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from ckptcheck.config.tree import MISSING, Config, Keys, entries
from ckptcheck.records.errors import CannotCheck, over_limit

MAX_EXPANDED_CHARS = 4 << 20
MAX_REFERENCE_DEPTH = 50
REFERENCE = re.compile(r"\$\{([^${}]*)\}")

# What a value counts for beside its text, so that nested lists of nothing reach the limit too.
_CHARS_PER_VALUE = 32
_PLAIN_DEFAULT = re.compile(
    r"""'[^'\\]*'|"[^"\\]*"|0|[1-9]\d*|(?!(?i:true|false|inf|nan)$)(?![-+]?\.?\d)[^,\[\]'"]*"""
)
_NESTED = re.compile(r"\$\{[^${}]*\$\{")


def too_expanded(name: object) -> CannotCheck:
    return over_limit(name, "characters once its ${...} references are expanded", MAX_EXPANDED_CHARS)


def resolve_references(config: Config, name: object, environment: Mapping[str, str], folder: str) -> None:
    """Any other reference stays as it is written, and leaves only its own value open."""
    resolver = _Resolver(config, environment, folder, MAX_EXPANDED_CHARS)
    try:
        found = [
            (keys, resolver.value(keys, raw)) for keys, raw in entries(config.values) if "${" in str(raw)
        ]
    except (OverflowError, RecursionError):
        raise too_expanded(name) from None
    for keys, value in found:
        config.set(keys, value)


def resolved(settings: Mapping[str, Any], keys: Keys, value: Any) -> Any:
    """One value of the settings that a run saved. That run's environment is not known."""
    if not isinstance(value, str) or "${" not in value:
        return value
    try:
        return _Resolver(Config(dict(settings)), None, None, 1 << 14).value(keys, value)
    except (OverflowError, RecursionError):
        return value


class _Resolver:
    def __init__(
        self, config: Config, environment: Mapping[str, str] | None, folder: str | None, room: int
    ) -> None:
        self._config, self._environment, self._folder, self._room = config, environment, folder, room
        self._following: list[Keys] = []

    def value(self, keys: Keys, raw: Any) -> Any:
        self._spend(raw)
        if isinstance(raw, Mapping):
            return {key: self.value((*keys, str(key)), inner) for key, inner in raw.items()}
        if isinstance(raw, list):
            return [self.value((*keys, str(place)), inner) for place, inner in enumerate(raw)]
        if not isinstance(raw, str) or "\\${" in raw:
            return raw
        if whole := REFERENCE.fullmatch(raw):
            return self._target(keys, whole)
        text = REFERENCE.sub(lambda match: self._text(keys, match), raw)
        return self.value(keys, text) if text != raw and _NESTED.search(raw) else text

    def _text(self, keys: Keys, reference: re.Match[str]) -> str:
        target = self._target(keys, reference)
        return reference[0] if isinstance(target, dict | list) else str(target)

    def _target(self, keys: Keys, reference: re.Match[str]) -> Any:
        """What it stands for, or else the reference itself."""
        name = reference[1].strip()
        if ":" in name:
            return self._spend(self._call(name, reference[0]))
        levels = len(name) - len(name.lstrip("."))
        target = (*(keys[:-levels] if levels else ()), *name[levels:].split("."))
        raw = self._config.get(target, MISSING)
        is_circle = target in self._following or len(self._following) > MAX_REFERENCE_DEPTH
        if is_circle or levels > len(keys) or (isinstance(raw, str) and raw == MISSING):
            return reference[0]
        self._following.append(target)
        value = self.value(target, raw)
        self._following.pop()
        return value

    def _call(self, call: str, written: str) -> str | None:
        resolver, _, arguments = call.partition(":")
        if call == "hydra:runtime.cwd" and self._folder:
            return self._folder
        if resolver not in ("oc.env", "env") or self._environment is None:
            return written
        variable, has_default, default = (part.strip() for part in arguments.partition(","))
        if variable in self._environment or not has_default:
            return self._environment.get(variable, written)
        if default.lower() == "null":
            return None
        # OmegaConf parses any other default by a grammar of its own.
        return default.strip("'\"") if _PLAIN_DEFAULT.fullmatch(default) else written

    def _spend(self, value: Any) -> Any:
        self._room -= _CHARS_PER_VALUE + (len(value) if isinstance(value, str) else 0)
        if self._room < 0:
            raise OverflowError
        return value
