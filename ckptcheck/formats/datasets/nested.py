"""Rows that are Python values: numbers, lists of them to any depth, and nulls."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ckptcheck.records.dataset import Block

MAX_DEPTH = 16
_LARGEST = (1 << 63) - 1
_JUST_INT = frozenset([int])
_LISTS = frozenset([list, tuple])


def kind_of(value: Any) -> tuple[str, int]:
    """The commonest type of its innermost values and how many lists lie around them; "" where it has none."""
    level, depth = [value], 0
    while depth < MAX_DEPTH and any(type(item) in _LISTS for item in level):
        level, depth = [inner for item in level if type(item) in _LISTS for inner in item], depth + 1
    kinds = Counter(type(item).__name__ for item in level if item is not None)
    return max(kinds, key=kinds.__getitem__, default=""), depth


def block_of(column: str, rows: Sequence[Any]) -> Block:
    ids: list[int] = []
    lengths: list[int] = []
    sequences: list[int] = []
    nulls: list[int] = []

    for number, row in enumerate(rows):
        before = len(ids)
        for items in _innermost(row, 0):
            whole = items
            if not _JUST_INT.issuperset(map(type, items)):
                whole = [int(n) for n in items if type(n) is int or (type(n) is float and n.is_integer())]
                nulls += [number] * (len(items) - len(whole))
            ids += whole
            sequences.append(len(whole))
        lengths.append(len(ids) - before)
    try:
        flat = np.array(ids, np.int64)
    except OverflowError:
        flat = np.array([max(-_LARGEST, min(number, _LARGEST)) for number in ids], np.int64)
    inner = np.array(sequences, np.int64) if len(sequences) > len(lengths) else None
    return Block(column, [flat], np.array(lengths, np.int64), inner, nulls)


def _innermost(value: Any, depth: int) -> Iterator[Sequence[Any]]:
    if type(value) not in _LISTS or depth == MAX_DEPTH:
        yield [value]
    elif _LISTS.isdisjoint(map(type, value)):
        yield value
    else:
        for item in value:
            yield from _innermost(item, depth + 1)
