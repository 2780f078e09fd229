"""A config with the files that it inherits from: `_BASE_`, and Hydra's `defaults` list."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from typing import Any

from ckptcheck.config.setting_names import INHERITS
from ckptcheck.files.text import head_text, read_document
from ckptcheck.records.errors import CannotCheck, over_limit
from ckptcheck.records.findings import Skipped
from ckptcheck.records.source import Source

MAX_INHERITED_FILES = 256


class Composer:
    def __init__(self, choices: Mapping[str, Any]) -> None:
        # Overrides from the command line, of which some pick another file of a Hydra group.
        self.choices = choices
        self.chosen: set[str] = set()
        self.skipped: list[Skipped] = []
        self._files = 0

    def compose(self, source: Source, document: Mapping[Any, Any]) -> dict[str, Any]:
        own = {str(key): value for key, value in document.items() if key not in INHERITS}
        defaults = own.pop("defaults") if isinstance(own.get("defaults"), list) else []
        layers = [self._inherited(source, name) for key in INHERITS for name in _listed(document.get(key))]
        for entry in defaults if "_self_" in defaults else [*defaults, "_self_"]:
            layers += [own] if entry == "_self_" else self._default(source, entry)
        result: dict[str, Any] = {}
        for layer in layers:
            result = _merged(result, layer)
        return result

    def _default(self, source: Source, entry: Any) -> Iterator[dict[str, Any]]:
        pairs = entry.items() if isinstance(entry, Mapping) else [os.path.split(str(entry))]
        for key, options in pairs:
            group, _, package = str(key).rpartition(" ")[2].partition("@")
            if group in self.choices:
                self.chosen.add(group)
                options = self.choices[group]
            for option in _listed(options) if not group.lstrip("/").startswith("hydra") else ():
                name = os.path.join(group.lstrip("/"), option.removesuffix(".yaml") + ".yaml")
                table = self._inherited(source, name)
                file = source.parent.child(name)
                if table and "@package _global_" not in (head_text(file) or ""):
                    for part in reversed((package or group).replace("/", ".").split(".")):
                        table = {part: table} if part not in ("", "_global_", "_here_") else table
                yield table

    def _inherited(self, source: Source, name: str) -> dict[str, Any]:
        self._files += 1
        if self._files > MAX_INHERITED_FILES:
            raise over_limit(source, "inherited files; do they inherit in a circle?", MAX_INHERITED_FILES)
        file = Source(os.path.normpath(source.parent.child(name).path))
        if not file.is_file() or file.name.endswith(".py"):
            why = "Python configs are not run" if file.is_file() else "it does not exist"
            self.skipped.append(Skipped(f"the settings that {source} inherits from {file}", why))
            return {}
        lines = (head_text(file) or "x").splitlines()
        if file.size() < 4096 and all(line.lstrip()[:1] in ("", "#") for line in lines):
            return {}
        document = read_document(file)
        if not isinstance(document, dict):
            raise CannotCheck(f"{file}, which {source} inherits from, is not a table of settings")
        return self.compose(file, document)


def _listed(value: Any) -> list[str]:
    return [str(item) for item in (value if isinstance(value, list) else [value]) if item is not None]


def _merged(base: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    result = dict(base)
    for key, value in over.items():
        below = result.get(key)
        both = isinstance(below, Mapping) and isinstance(value, Mapping)
        result[key] = _merged(below, value) if both and below is not None else value
    return result
