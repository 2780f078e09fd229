"""A config with the files beneath it: `_BASE_`, and those defaults lists that are certain without Hydra."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from itertools import takewhile
from typing import Any

from ckptcheck.config.options import Option, Options
from ckptcheck.config.references import resolve_references
from ckptcheck.config.setting_names import INHERITS
from ckptcheck.config.tree import MAX_CONFIG_FILES, MISSING, Config, ConfigFile, Keys, entries
from ckptcheck.files.text import MAX_CONFIG_BYTES, MAX_NESTING, MAX_YAML_NODES, read_text
from ckptcheck.records.errors import CannotCheck, over_limit
from ckptcheck.records.findings import Skipped
from ckptcheck.records.source import Source
from ckptcheck.shell.disk import shown

MAX_KEYS = 20_000
OTHER_SUFFIXES = (".ini", ".gin")

# Keys of the files that transformers parses, which it does as plain JSON.
_READ_BY_TRANSFORMERS = frozenset({"architectures", "transformers_version", "model_name_or_path"})
_HEADER = re.compile(r"#\s*@package[\s:]+(\S+)")
_ENTRY = re.compile(r"(optional )?(/?[\w./-]*)(?:@([\w.]*))?")


def open_config(source: Source) -> ConfigFile:
    if source.name.endswith(".py"):
        from ckptcheck.config.python_config import open_python_config

        return open_python_config(source)
    if source.name.endswith(OTHER_SUFFIXES):
        from ckptcheck.config.other_languages import read_gin, read_ini

        return read_gin(source) if source.name.endswith(".gin") else read_ini(source)
    return ConfigFile(source)


def commented_json(source: Source) -> ConfigFile | None:
    """For a `.json` file that is no JSON only for its `//` comments or trailing commas."""
    from ckptcheck.files.yaml_text import parse_commented_json

    if not source.name.lower().endswith(".json"):
        return None
    try:
        document = parse_commented_json(read_text(source, MAX_CONFIG_BYTES), MAX_NESTING, MAX_YAML_NODES)
    except ValueError:
        return None
    is_taken = isinstance(document, dict) and _READ_BY_TRANSFORMERS.isdisjoint(document)
    return ConfigFile(source, document) if is_taken else None


def has_defaults(file: ConfigFile) -> bool:
    return isinstance(file.document.get("defaults"), list)


def package_header(file: ConfigFile) -> str | None:
    comments = takewhile(lambda line: line.startswith("#"), file.head)
    return next((match[1] for line in comments if (match := _HEADER.match(line))), None)


def add_own_keys(file: ConfigFile, config: Config, package: Keys) -> None:
    config.add_file(file, package, without=(*INHERITS, "defaults") if has_defaults(file) else INHERITS)


class FileReader:
    """Where it meets what only Hydra can follow, every value so far becomes open: that may replace any."""

    def __init__(self, primary: ConfigFile, roots: Sequence[Source], choices: Sequence[Option]) -> None:
        self.config = Config()
        # What was met that only Hydra can follow.
        self.unfollowed: list[str] = []
        self._roots = roots
        self._choices = {choice.flag: choice for choice in choices if not choice.sign.startswith("+")}
        self._unused = dict(self._choices)
        self._files = 0
        self._looks_elsewhere = Config(dict(primary.document)).get(("hydra", "searchpath")) is not None
        header = package_header(primary) if has_defaults(primary) else None
        self._read(primary, "", _package((), (header or "_here_").replace("_group_", "_here_")))
        for choice in choices:
            if choice.sign.startswith("+"):
                self._follow(primary, {choice.flag: choice.text}, "", ())
        for choice in self._unused.values():
            self._give_up(choice.override)

    def _read(self, file: ConfigFile, group: str, package: Keys) -> None:
        self._files += 1
        if self._files > MAX_CONFIG_FILES:
            raise over_limit(file.source, "inherited files; do they inherit in a circle?", MAX_CONFIG_FILES)
        self.config.skipped += file.skipped
        for name in (name for key in INHERITS for name in _listed(file.document.get(key))):
            base = Source(os.path.normpath(file.source.parent.child(name).path))
            if base.is_file():
                self._read(open_config(base), group, package)
            else:
                self._skip(file, base, "it does not exist")
        defaults = file.document["defaults"] if has_defaults(file) else []
        for entry in defaults if "_self_" in defaults else [*defaults, "_self_"]:
            if entry == "_self_":
                add_own_keys(file, self.config, package)
            else:
                self._follow(file, entry, group, package)

    def _follow(self, file: ConfigFile, entry: Any, above: str, package: Keys) -> None:
        is_group = isinstance(entry, Mapping) and len(entry) == 1
        key, options = next(iter(entry.items())) if is_group else (entry, None)
        if re.match(r"(\w+ )*/?hydra/", str(key)):
            return
        parts = _ENTRY.fullmatch(str(key))
        written = f"{key}: {options}" if is_group else str(key)
        if parts is None:
            self._give_up(f"'{written}' in {file.source}")
            return
        optional, name, placed = parts.groups()
        if not is_group:
            name, options = os.path.split(name)
        group = name[1:] if name.startswith("/") else f"{above}/{name}".strip("/")
        inside = _package(package, name.lstrip("/").replace("/", ".") if placed is None else placed)
        label = group if inside == tuple(group.split("/")) else f"{group}@{'.'.join(inside) or '_global_'}"
        if is_group and (choice := self._choices.get(label)):
            self._unused.pop(label, None)
            options = None if choice.sign == "~" else choice.value
        for option in _listed(options):
            path = f"{group}/{option.removesuffix('.yaml')}.yaml".lstrip("/")
            found = next((root.child(path) for root in self._roots if root.child(path).is_file()), None)
            if found:
                self._include(ConfigFile(found), group, inside, has_package=placed is not None)
            elif self._looks_elsewhere or not re.fullmatch(r"[\w./ +-]+", option):
                self._give_up(f"'{written}' in {file.source}")
            elif not optional:
                self._skip(file, self._roots[0].child(path), "it does not exist")

    def _include(self, file: ConfigFile, group: str, package: Keys, has_package: bool) -> None:
        if not has_package and (header := package_header(file)):
            package = _package((), header.replace("_group_", group.replace("/", ".")))
        if "" in package or "_name_" in package:
            self._give_up(f"the package of {file.source}")
        else:
            self._read(file, group, package)

    def _skip(self, file: ConfigFile, base: Source, why: str) -> None:
        self.config.skipped.append(
            Skipped(f"the settings that {file.source} inherits from {base}", why, "config")
        )

    def _give_up(self, what: str) -> None:
        self.unfollowed.append(what)
        for keys, _ in list(entries(self.config.values)):
            self.config.set(keys, MISSING)


def add_config(path: str, options: Options) -> None:
    """Raises CannotCheck for a file that does not parse, or is past a limit."""
    source = Source(shown(path))
    try:
        file = open_config(source)
    except CannotCheck:
        if (commented := commented_json(source)) is None:
            raise
        file = commented
    config = FileReader(file, [source.parent], []).config
    resolve_references(config, source, {}, os.getcwd())
    options.add_config(limit_keys(config, source))


def limit_keys(config: Config, name: object) -> Config:
    if sum(1 for _ in entries(config.values)) > MAX_KEYS:
        raise over_limit(name, "keys", MAX_KEYS)
    return config


def _package(above: Keys, written: str) -> Keys:
    keys = above if written in ("", "_here_") else (*above, *written.split("."))
    while "_global_" in keys:
        keys = keys[keys.index("_global_") + 1 :]
    return keys


def _listed(value: Any) -> list[str]:
    return [str(item) for item in (value if isinstance(value, list) else [value]) if item is not None]
