"""Read all of a shard of ids, for the summary that a lock keeps."""

from __future__ import annotations

from collections import Counter
from contextlib import suppress
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ckptcheck.formats.datasets.scan import scan
from ckptcheck.formats.datasets.summary import EXACT_VALUES, IGNORED_LABEL, IdSummary
from ckptcheck.formats.datasets.tally import MAX_COUNTED_ROWS
from ckptcheck.locking.vocabularies import KEPT_FREQUENCIES
from ckptcheck.records.dataset import Bound, Field, Limit, Scan, Shard
from ckptcheck.records.errors import Fault
from ckptcheck.records.log import Log
from ckptcheck.records.vocabulary import PositionLimit

# Below those that are counted one by one, this many values mark the way down.
COARSE_VALUES = 8


class _Histogram:
    def __init__(self) -> None:
        self._small = np.zeros(0, np.int64)
        self._others: Counter[int] = Counter()

    def add(self, values: NDArray[Any]) -> None:
        if len(values) and (values.min() < 0 or values.max() >= MAX_COUNTED_ROWS):
            is_small = (values >= 0) & (values < MAX_COUNTED_ROWS)
            found, times = np.unique(values[~is_small], return_counts=True)
            # Memory stays flat even for bytes that are no ids at all.
            ends = [*range(len(found))[:EXACT_VALUES], *range(len(found))[EXACT_VALUES:][-EXACT_VALUES:]]
            self._others.update({int(found[at]): int(times[at]) for at in ends})
            values = values[is_small]
        counts = np.bincount(values.astype(np.intp), minlength=len(self._small))
        counts[: len(self._small)] += self._small
        self._small = counts

    def first(self, number: int) -> list[int]:
        return [*self._small[:number].tolist(), *[0] * (number - len(self._small))]

    def negative(self) -> dict[int, int]:
        return dict(sorted(item for item in self._others.items() if item[0] < 0)[:EXACT_VALUES])

    def at_least(self) -> dict[int, int]:
        small = {int(value): int(self._small[value]) for value in np.flatnonzero(self._small)}
        falling = sorted((small | {v: n for v, n in self._others.items() if v >= 0}).items(), reverse=True)
        sums = list(zip((value for value, _ in falling), accumulate(n for _, n in falling), strict=True))
        rest = sums[EXACT_VALUES:]
        return dict(sums[:EXACT_VALUES] + rest[:: len(rest) // COARSE_VALUES + 1])


def summarise(shard: Shard) -> IdSummary:
    ids, lengths = _Histogram(), _Histogram()
    for chunk in shard.chunks:
        # The scan below meets the same damage, and reports it.
        with suppress(Fault, OSError):
            for block in chunk.blocks([shard.column], lambda _: None):
                if block.column == shard.column:
                    for piece in block.ids:
                        ids.add(piece)
                    if (sizes := block.lengths if block.sequences is None else block.sequences) is not None:
                        lengths.add(sizes)
    at_least, lengths_at_least = ids.at_least(), lengths.at_least()
    # Limits just below the extremes make the scan give their places.
    positions = PositionLimit(max(max(lengths_at_least, default=0) - 1, 0), "")
    bound = Bound(Limit(max(at_least, default=0), ""), positions=positions, ignored=IGNORED_LABEL)
    log = Log()
    found = scan([(Field("", (shard,)), bound)], log)[0].whole
    return IdSummary(
        found.total,
        found.rows,
        ids.first(KEPT_FREQUENCIES),
        at_least,
        lengths_at_least,
        _all_negative(ids.negative(), found),
        found.bad.places,
        found.too_long.places,
        found.nulls,
        found.all_ignored,
        next(iter(log.facts), None),
    )


def _all_negative(smallest: dict[int, int], found: Scan) -> dict[int, int]:
    """Those that were not kept one by one count for the smallest."""
    negative = smallest | ({IGNORED_LABEL: found.ignored} if found.ignored else {})
    if negative:
        negative[min(negative)] += found.negative + found.ignored - sum(negative.values())
    return negative
