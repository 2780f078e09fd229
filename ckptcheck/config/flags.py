"""A training command's flags as settings, read without the parser that they were written for."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from ckptcheck.config.options import Options
from ckptcheck.config.setting_values import typed
from ckptcheck.config.tree import Config


def flag_settings(words: Sequence[str], short: Mapping[str, str] | None = None) -> dict[str, Any]:
    """`--max-epoch 3`, `--lr=0.1`, a bare `--fp16`, and Hydra's `model.dim=8`. The last of a name wins."""
    settings = {}
    for option in Options.of(words).arguments:
        name = option._replace(flag=(short or {}).get(option.flag, option.flag)).name
        if option.following:
            settings[name] = [typed(text) for text in (option.text, *option.following)]
        elif option.sign != "~":
            settings[name] = option.value
    return settings


def training_flags(words: Sequence[str]) -> tuple[dict[str, Any], tuple[str, ...]]:
    """The settings that say how a model is trained, and the names of the others."""
    from ckptcheck.config.setting_names import kind_of, name_of

    settings = flag_settings(words)
    run = {name: value for name, value in settings.items() if kind_of(name_of([name])) == "training"}
    return run, tuple(name for name in settings if name not in run)


def overridden(settings: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """`a.b` reaches into a table; a bare name replaces the setting of that name, however deep it is."""
    config = Config()
    config.update(Config(dict(settings)))
    for name, value in overrides.items():
        config.set(config.find(name), value)
    return config.values
