"""Find the settings that training code saved beside its weights."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from ckptcheck.formats.pickles.values import class_name, members, plain, scalar

_SETTINGS_KEY = re.compile(
    r"(\w+_)?(cfg|config|conf|args|arguments|opts?|options|settings|hparams|hyper_?param(eter)?s|kwargs)",
    re.I,
)
_SETTINGS_CLASSES = ("Namespace", "DictConfig")
# These name a set of weights as often.
_MAY_BE_SETTINGS = ("params", "parameters", "model_params", "hps", "hp", "flags")


def find_settings(*places: Mapping[Any, Any]) -> dict[str, Any]:
    """One table of settings stands as it is; several stand under their own names."""
    found = {}
    for place in places:
        for key, node in place.items():
            named = isinstance(key, str) and bool(_SETTINGS_KEY.fullmatch(key))
            named = named or (key in _MAY_BE_SETTINGS and _is_mostly_plain(node))
            entries = members(node) if named or class_name(node).endswith(_SETTINGS_CLASSES) else None
            # `opt` is as often an optimizer.
            if entries and "param_groups" not in entries and isinstance(table := plain(node), dict):
                found[str(key)] = table
    return next(iter(found.values())) if len(found) == 1 else found


def _is_mostly_plain(node: Any) -> bool:
    values = [scalar(value) for value in (members(node) or {}).values()]
    return 2 * sum(isinstance(value, str | int | float) for value in values) > len(values)
