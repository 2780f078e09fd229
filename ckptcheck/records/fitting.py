"""The record, in a copy that `fix` wrote, of the vocabulary that each fitted tensor's rows now follow.

Without it, the old vocabulary beside the copy would pass for its own, and a second `fix` would scramble it.
It lies where loaders do not look, so it is gone once training saves the weights again.
"""

from __future__ import annotations

import json
from collections.abc import Mapping

RECORD_NAME = "ckptcheck.vocabularies"
MAX_RECORD_BYTES = 1 << 20


def record_text(fitted: Mapping[str, str]) -> str:
    return json.dumps(fitted)


def read_record(text: object) -> dict[str, str]:
    """Tensor names to fingerprints; empty where there is no sound record."""
    try:
        table = json.loads(text) if isinstance(text, str | bytes) else None
    except (ValueError, RecursionError):
        return {}
    return {name: mark for name, mark in table.items() if type(mark) is str} if type(table) is dict else {}
