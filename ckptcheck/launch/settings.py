"""A job's flags and config keys as nested settings, such as a checkpoint saves."""

from __future__ import annotations

from typing import Any

from ckptcheck.frameworks.setting_values import typed
from ckptcheck.launch.job import Job
from ckptcheck.launch.options import Option
from ckptcheck.launch.words import is_known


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
