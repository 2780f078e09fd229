"""The config files that a command names, and their keys as its options."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from typing import Any

from ckptcheck.config.files import add_config, fill_references
from ckptcheck.config.options import Option, plain
from ckptcheck.config.setting_values import typed
from ckptcheck.files.text import DOCUMENT_SUFFIXES
from ckptcheck.frameworks.job import Job
from ckptcheck.frameworks.restore_flags import CONFIG_FLAGS, READERS, Flag
from ckptcheck.records.errors import CannotCheck
from ckptcheck.shell.words import is_known


def _configs(job: Job, is_known_trainer: bool) -> list[Option]:
    options = job.options
    name, folder = (
        options.given.get("config_name") or options.given.get("cn"),
        options.get("config_dir", "cd"),
    )
    if (
        name
        and (folder := folder or options.get("config_path", "cp"))
        and name.flag in ("--config-name", "-cn")
    ):
        # Hydra reads --config-path from the program's folder, and --config-dir from the working one.
        home = (
            "" if plain(folder.flag) in ("config_dir", "cd") else os.path.dirname(job.command.words[0].text)
        )
        path = os.path.join(home, folder.text, name.text.removesuffix(".yaml") + ".yaml")
        job.take("config_name")
        return [name._replace(word=name.word._replace(text=path))]
    flagged = [options.given[name] for name in CONFIG_FLAGS if name in options.given]
    takes_config = job.command.words[0].text.endswith(".py") or is_known_trainer or not job.program
    bare = [Option("the config argument", word) for word in options.positional if takes_config]
    # A JSON file among other arguments is data more often than settings.
    is_alone = len(job.command.words) == 2 and not re.search(READERS, job.program)
    bare = [option for option in bare if is_alone or not option.text.endswith(".json")]
    return [option for option in [*flagged, *bare] if option.text.lower().endswith(DOCUMENT_SUFFIXES)]


def read_configs(job: Job, is_known_trainer: bool, skip: Callable[[str, str], None]) -> None:
    for option in _configs(job, is_known_trainer):
        need = job.need(option, Flag("config", "stops" if is_known_trainer else "may"))
        job.needs.append(need)
        if need.found.state == "present":
            try:
                add_config(need.found.path, job.options)
            except (CannotCheck, OSError) as obstacle:
                job.needs.pop()
                skip(f"the config that {option.word.spot.label} names", str(obstacle))
    if job.needs:
        job.options.add_pairs(job.command.words[1:])
    fill_references(job.options, job.command.environment)


def settings_of(job: Job) -> dict[str, Any]:
    """Without the values that only running could tell."""
    settings: dict[str, Any] = {}
    data = [need.word.spot for need in job.of("data") if not need.flag.startswith("-")]
    for name, option in job.options.given.items():
        *tables, leaf = job.trainer.short_flags.get(name, name).split(".")
        table = settings
        for part in tables:
            if not isinstance(table.get(part), dict):
                table[part] = {}
            table = table[part]
        # A switch just before the data looks as if it took a value.
        is_switch = option.flag.startswith("-") and option.word.spot in data
        if option.text and is_known(option.text):
            table.setdefault(leaf, True if is_switch else _value(option))
    return settings


def _value(option: Option) -> Any:
    return [typed(item) for item in option.items] if option.items else typed(option.text)
