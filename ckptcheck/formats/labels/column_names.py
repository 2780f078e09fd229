"""Tell a column of class labels, or of speakers, by its name."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence

_ID = r"([ _-]?(ids?|idx|index|name))?"
_LABEL = re.compile(rf"(labels?|class|target|category|y){_ID}", re.I)
_KIND_OF_LABEL = re.compile(r"(\w+_)?(tags?|labels?)|ner|u?pos|intent|sentiment|emotion", re.I)
_SPEAKER = re.compile(rf"(speaker|spk){_ID}|sid", re.I)


def names_speakers(name: str) -> bool:
    return bool(_SPEAKER.fullmatch(name))


def label_columns(header: Sequence[str], named: Collection[str] = ()) -> list[str]:
    """`named` are columns that the user asked for."""
    found = [name for name in header if _LABEL.fullmatch(name)]
    # Beside `label`, a `category` or a `y` is something else.
    surest = [name for name in found if name.lower().startswith("label")]
    surest = surest or [name for name in found if name.lower() != "y" or "x" not in map(str.lower, header)]
    surest = surest or [name for name in header if _KIND_OF_LABEL.fullmatch(name)]
    return list(dict.fromkeys([*surest, *(n for n in header if n in named or names_speakers(n))]))
