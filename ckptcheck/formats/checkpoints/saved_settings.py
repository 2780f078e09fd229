"""Find the settings that training code saved beside its weights."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from ckptcheck.formats.pickles.values import class_name, members, plain

_SETTINGS_KEY = re.compile(
    r"(\w+_)?(cfg|config|conf|args|arguments|opts?|options|settings|hparams|hyper_?param(eter)?s|kwargs)",
    re.I,
)
_SETTINGS_CLASSES = ("Namespace", "DictConfig")


def find_settings(*places: Mapping[Any, Any]) -> dict[str, Any]:
    """One table of settings stands as it is; several stand under their own names."""
    found = {}
    for place in places:
        for key, node in place.items():
            named = isinstance(key, str) and _SETTINGS_KEY.fullmatch(key)
            entries = members(node) if named or class_name(node).endswith(_SETTINGS_CLASSES) else None
            # `opt` is as often an optimizer.
            if entries and "param_groups" not in entries and isinstance(table := plain(node), dict):
                found[str(key)] = table
    return next(iter(found.values())) if len(found) == 1 else found
