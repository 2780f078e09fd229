"""One value in the spellings that flags, configs and pickles give it."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from typing import Any

from ckptcheck.config.tree import MISSING
from ckptcheck.files.suffixes import WEIGHT_SUFFIXES

_CONSTANTS = {"true": True, "false": False, "none": None, "null": None}
_SAME_THING = {
    "swish": "silu",
    "gelupython": "gelu",
    **dict.fromkeys(("gelunew", "gelupytorchtanh", "gelupythontanh", "gelufast", "geluaccurate"), "gelutanh"),
}
_NUMBER = re.compile(r"[-+]?(\d{1,30}\.?\d{0,30}|\.\d{1,30})([eE][-+]?\d{1,3})?")
_DOTTED = re.compile(r"(?:[A-Za-z_]\w*\.)+([A-Za-z_]\w*)")
_FILE_SUFFIXES = (*WEIGHT_SUFFIXES, ".pkl", ".json", ".yaml", ".yml", ".txt", ".model")


def typed(text: str) -> Any:
    """The number or constant that a word of a command line stands for, or else the word."""
    if _NUMBER.fullmatch(text):
        return int(text) if text.lstrip("+-").isdigit() else float(text)
    return _CONSTANTS.get(text.lower(), text)


def is_open(value: Any) -> bool:
    """Whether only the run itself will fill the value in."""
    if isinstance(value, list):
        return any(isinstance(item, str) and is_open(item) for item in value)
    return isinstance(value, Mapping) or (isinstance(value, str) and (value == MISSING or "${" in value))


def is_path(value: Any) -> bool:
    return isinstance(value, str) and ("/" in value or "\\" in value or value.endswith(_FILE_SUFFIXES))


def same_value(one: Any, other: Any) -> bool:
    one, other = _plain(one), _plain(other)
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(same_value, one, other))
    if isinstance(one, list) or isinstance(other, list):
        # A kernel of 3 is a kernel of [3, 3].
        many, single = (one, other) if isinstance(one, list) else (other, one)
        return all(same_value(item, single) for item in many) if many else not single
    if isinstance(one, float) and isinstance(other, float):
        return math.isclose(one, other, rel_tol=1e-6) or (math.isnan(one) and math.isnan(other))
    return bool(one == other) or not (one or other)


def _plain(value: Any) -> Any:
    if isinstance(value, tuple):
        return list(value)
    if not isinstance(value, str):
        return value
    text = value.strip()
    if "," in text and all(_NUMBER.fullmatch(p) for p in re.split(r"\s*,\s*", text.strip("[]() ,"))):
        return [typed(part.strip()) for part in text.strip("[]() ,").split(",")]
    if not isinstance(constant := typed(text), str):
        return constant
    # A class or function is the same wherever it is imported from.
    text = text.removeprefix("<").removesuffix(">").removesuffix("()")
    word = re.sub(r"[\s_-]", "", dotted[1] if (dotted := _DOTTED.fullmatch(text)) else text).lower()
    return _SAME_THING.get(word, {"yes": True, "no": False}.get(word, word))
