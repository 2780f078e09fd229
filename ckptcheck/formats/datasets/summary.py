"""What is kept of a shard of ids so that it can be checked against any limit without the file."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from ckptcheck.records.dataset import Block, Bound, Field, Place, Scan, Scanned, Shard, Tally
from ckptcheck.records.errors import NotDescribed
from ckptcheck.records.facts import Fact
from ckptcheck.records.log import Log

IGNORED_LABEL = -100
# So many of the largest ids, and of the greatest lengths, are counted one by one.
EXACT_VALUES = 12


class IdSummary(NamedTuple):
    total: int
    rows: int
    # How often each of the smallest ids occurs, from 0 on.
    counts: Sequence[int]
    # For the largest ids and some below them: how many are at least that large. Likewise for lengths.
    at_least: Mapping[int, int]
    lengths_at_least: Mapping[int, int]
    negative: Mapping[int, int]
    # The first places of the largest id, of negative ones, and of the longest sequences.
    extremes: Sequence[Place]
    longest: Sequence[Place]
    nulls: Tally
    # The sequences that hold nothing but the usual ignored label.
    all_ignored: Tally
    damage: Fact | None = None


class SummarisedChunk(NamedTuple):
    """Stands for all of a shard."""

    path: str
    summary: IdSummary
    # Is told what an answer leaves open, and whether that matters.
    report_gap: Callable[[str, bool], None]
    size: int = 0
    first: int = 0

    def blocks(self, columns: Sequence[str], advance: Callable[[int], None]) -> Iterator[Block]:
        raise NotDescribed(self.path, "ids")

    def scan(self, bound: Bound) -> Scan:
        import numpy as np

        summary = self.summary
        negative = Counter(summary.negative)
        ignored = negative.pop(bound.ignored, 0) if bound.ignored is not None else 0
        too_large, least = self._from(summary.at_least, bound.limit.rows, "ids")
        places = [
            p for p in summary.extremes if p.value != bound.ignored and not 0 <= p.value < bound.limit.rows
        ]
        if not places and (too_large or negative):
            places = [Place(self.path, None, value=max(summary.at_least) if too_large else min(negative))]
        counts = np.zeros(min(len(summary.counts), bound.limit.rows), np.int64)
        counts[:] = summary.counts[: len(counts)]
        valid = summary.total - sum(summary.negative.values()) - too_large
        scan = Scan(
            total=summary.total,
            rows=summary.rows,
            largest=max((*summary.at_least, *summary.negative), default=None),
            bad=Tally(too_large + negative.total(), places),
            negative=negative.total(),
            least_bad=min(negative, default=least),
            nulls=summary.nulls,
            ignored=ignored,
            all_ignored=summary.all_ignored if bound.ignored == IGNORED_LABEL else Tally(),
            counts=counts,
            uncounted=valid - int(counts.sum()),
        )
        return self._with_lengths(scan, bound)

    def _with_lengths(self, scan: Scan, bound: Bound) -> Scan:
        lengths, limit = self.summary.lengths_at_least, bound.positions
        if limit is None or max(lengths, default=0) <= limit.usable:
            return scan
        if limit.uncounted is not None and self._may_hold(limit.uncounted):
            self.report_gap("how much of its longest sequences is padding", True)
            return scan
        too_long, _ = self._from(lengths, limit.usable + 1, "sequences")
        return replace(scan, longest=max(lengths), too_long=Tally(too_long, list(self.summary.longest)))

    def _may_hold(self, index: int) -> bool:
        return not 0 <= index < len(self.summary.counts) or bool(self.summary.counts[index])

    def _from(self, at_least: Mapping[int, int], limit: int, things: str) -> tuple[int, int | None]:
        """How many values reach the limit, and the smallest of them that is known."""
        nearest = min((value for value in at_least if value >= limit), default=None)
        if nearest is None:
            return 0, None
        if nearest != limit and nearest < min(sorted(at_least)[-EXACT_VALUES:]) + 1:
            self.report_gap(f"whether more of its {things} are past the limit than are counted", False)
        return at_least[nearest], nearest


def scan_or_recall(bound: Sequence[tuple[Field, Bound]], log: Log, scheduler: str | None) -> list[Scanned]:
    """As `scan`, for fields of which some shards may be summaries."""
    from ckptcheck.formats.datasets.scan import scan

    present = [(replace(f, shards=tuple(s for s in f.shards if not _summary_of(s))), to) for f, to in bound]
    every = []
    for (field, limits), scanned in zip(bound, scan(present, log, scheduler), strict=True):
        splits = {shard.split: scanned.splits.get(shard.split, Scan()) for shard in field.shards}
        for shard in field.shards:
            if chunk := _summary_of(shard):
                splits[shard.split].add(chunk.scan(limits))
                log.add(*filter(None, [chunk.summary.damage]))
        every.append(Scanned(field, limits, splits))
    return every


def _summary_of(shard: Shard) -> SummarisedChunk | None:
    first = next(iter(shard.chunks), None)
    return first if isinstance(first, SummarisedChunk) else None
