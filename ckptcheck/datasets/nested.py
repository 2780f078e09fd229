"""Rows that are Python values: numbers, lists of them to any depth, and nulls."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from ckptcheck.records.dataset import Block

MAX_DEPTH = 16
_LARGEST = (1 << 63) - 1
_JUST_INT = frozenset([int])


def kind_of(value: Any) -> tuple[str, int]:
    """The commonest type of its innermost values and how many lists lie around them; "" where it has none."""
    level, depth = [value], 0
    while depth < MAX_DEPTH and any(type(item) in (list, tuple) for item in level):
        level, depth = [inner for item in level if type(item) in (list, tuple) for inner in item], depth + 1
    kinds = Counter(type(item).__name__ for item in level if item is not None)
    return max(kinds, key=kinds.__getitem__, default=""), depth


def block_of(column: str, rows: Sequence[Any]) -> Block:
    ids: list[int] = []
    lengths: list[int] = []
    sequences: list[int] = []
    nulls: list[int] = []

    def take(value: Any, row: int, depth: int) -> None:
        items = value if type(value) in (list, tuple) and depth < MAX_DEPTH else [value]
        if not _JUST_INT.issuperset(map(type, items)):
            if items is value and any(type(item) in (list, tuple) for item in items):
                for item in items:
                    take(item, row, depth + 1)
                return
            whole = [int(n) for n in items if type(n) is int or (type(n) is float and n.is_integer())]
            nulls.extend([row] * (len(items) - len(whole)))
            items = whole
        ids.extend(items)
        sequences.append(len(items))

    for row, value in enumerate(rows):
        before = len(ids)
        take(value, row, 0)
        lengths.append(len(ids) - before)
    try:
        flat = np.array(ids, np.int64)
    except OverflowError:
        flat = np.array([max(-_LARGEST, min(number, _LARGEST)) for number in ids], np.int64)
    inner = np.array(sequences, np.int64) if len(sequences) > len(lengths) else None
    return Block(column, [flat], np.array(lengths, np.int64), inner, nulls)
