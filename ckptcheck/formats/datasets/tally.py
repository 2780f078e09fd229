"""Check every id of one chunk. This is the function that runs in each thread, or on each worker."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ckptcheck.formats.datasets.row_marks import RowMarks
from ckptcheck.records.dataset import Block, Chunk, Place, Question, Scan, Tally
from ckptcheck.records.errors import Fault, broken, cause_of
from ckptcheck.records.facts import Fact

CONTEXT_IDS = 4
MAX_COUNTED_ROWS = 4_000_000
_IDS_PER_COUNT = 1 << 19


class Task(NamedTuple):
    chunk: Chunk
    questions: Sequence[Question]


class Outcome(NamedTuple):
    # One for each question, with places counted from the chunk's start.
    scans: Sequence[Scan]
    # Why the chunk could not be read to its end.
    damage: Fact | None = None
    # Columns of ids that the file's start did not announce.
    late: Sequence[str] = ()


def scan_chunk(task: Task, advance: Callable[[int], None] = lambda _: None) -> Outcome:
    counters = [_Counter(question) for question in task.questions]
    by_column = {counter.question.column: counter for counter in counters}
    marks = RowMarks(task.questions)
    late, damage = [], None
    try:
        for block in task.chunk.blocks(list(by_column), advance):
            if block.column in by_column:
                by_column[block.column].take(marks.watched(block))
            elif block.column not in late:
                late.append(block.column)
    except Fault as fault:
        damage = fault.fact
    except OSError as error:
        cause = cause_of(error)
        damage = broken(task.questions[0].path, f"could not be read: {cause}").fact
    return Outcome([marks.add_to(each.question.column, each.finish()) for each in counters], damage, late)


class _Rows:
    """Where the rows of a block lie. Most blocks are healthy, and never need that worked out."""

    def __init__(self, block: Block, path: str) -> None:
        self._lengths, self._path = block.lengths, path
        self.sequences = block.lengths if block.sequences is None else block.sequences

    @cached_property
    def _row_ends(self) -> NDArray[Any]:
        return np.cumsum(self._lengths, dtype=np.int64)  # type: ignore[arg-type]

    @cached_property
    def _ends(self) -> NDArray[Any]:
        return np.cumsum(self.sequences, dtype=np.int64)  # type: ignore[arg-type]

    def place(self, ids: NDArray[Any], start: int, at: int) -> Place:
        """Of `ids[at]`, where `ids` is the piece that begins at `start`."""
        row, opening, closing = None, 0, start + len(ids)
        if self._lengths is not None:
            row = int(np.searchsorted(self._row_ends, start + at, side="right"))
            closing = int(self._row_ends[row])
            opening = closing - int(self._lengths[row])
        before = ids[max(at - CONTEXT_IDS, opening - start, 0) : at].tolist()
        after = ids[at + 1 : min(at + 1 + CONTEXT_IDS, closing - start)].tolist()
        return Place(self._path, row, start + at - opening, int(ids[at]), tuple(before), tuple(after))

    def tally(self, chosen: NDArray[np.bool_], lengths: NDArray[Any]) -> Tally:
        """Of the chosen sequences, none of which is empty. A place's value is its entry in `lengths`."""
        tally = Tally(int(np.count_nonzero(chosen)))
        for number in np.flatnonzero(chosen)[: tally.room]:
            row = int(np.searchsorted(self._row_ends, self._ends[number] - 1, side="right"))
            tally.places.append(Place(self._path, row, value=int(lengths[number])))
        return tally

    def add_up(self, sums: NDArray[Any], mask: NDArray[np.bool_], start: int) -> None:
        """Adds to each sequence's entry in `sums` its share of a piece's mask."""
        low = np.searchsorted(self._ends, start, side="right")
        high = np.searchsorted(self._ends, start + len(mask)) + 1
        ends = np.minimum(self._ends[low:high] - start, len(mask))
        starts = np.concatenate([[0], ends[:-1]])
        sums[low:high] += np.add.reduceat(mask, starts, dtype=sums.dtype) * (ends > starts)


class _Counter:
    """Answers one question, block by block."""

    def __init__(self, question: Question) -> None:
        self.question = question
        self._scan = Scan(is_sampled=question.every > 1)
        self._sample: list[NDArray[Any]] = []
        self._sampled = self._seen = 0

    def take(self, block: Block) -> None:
        path, _, _, ignored, positions, *_ = self.question
        scan, rows = Scan(text=block.text), _Rows(block, path)
        lengths = rows.sequences if rows.sequences is not None and len(rows.sequences) else None
        is_long = lengths is not None and positions is not None and lengths.max() > positions.usable
        uncounted = positions.uncounted if positions and is_long else None
        padding = np.zeros(len(lengths), np.int64) if lengths is not None and uncounted is not None else None
        taught = np.zeros(len(lengths), np.bool_) if lengths is not None and ignored is not None else None
        for ids in block.ids:
            if not len(ids):
                continue
            ids = ids if ids.dtype.isnative else ids.astype(ids.dtype.newbyteorder("="))
            self._check(ids, rows, scan)
            if padding is not None:
                rows.add_up(padding, ids == uncounted, scan.total)
            if taught is not None:
                rows.add_up(taught, ids != ignored, scan.total)
            scan.total += len(ids)
        if lengths is not None and positions and is_long:
            used = lengths if padding is None else lengths - padding
            scan.longest, scan.too_long = int(used.max()), rows.tally(used > positions.usable, used)
        if lengths is not None and taught is not None:
            scan.all_ignored = rows.tally(~taught & (lengths > 0), lengths)
        scan.nulls = Tally(len(block.nulls), [Place(path, row) for row in block.nulls[: scan.nulls.room]])
        if block.unknown:
            scan.unknown, scan.unknown_words = block.unknown.total(), block.unknown
        scan.rows = 0 if block.lengths is None else len(block.lengths)
        self._scan.add(scan, self._scan.total if block.lengths is None else self._scan.rows)

    def finish(self) -> Scan:
        self._count()
        return self._scan

    def _check(self, ids: NDArray[Any], rows: _Rows, scan: Scan) -> None:
        limit, ignored, every = self.question.rows, self.question.ignored, self.question.every
        # Seen as unsigned, a negative id is huge, so one pass finds both kinds.
        largest = int(ids.view(f"u{ids.itemsize}").max())
        is_signed = ids.dtype.kind == "i"
        has_negative = is_signed and largest >> (8 * ids.itemsize - 1)
        negative = skipped = 0
        if has_negative:
            largest = int(ids.max())
            skipped = 0 if ignored is None else int(np.count_nonzero(ids == ignored))
            negative = int(np.count_nonzero(ids < 0)) - skipped
        scan.ignored += skipped
        scan.largest = largest if scan.largest is None else max(scan.largest, largest)
        if negative or largest >= limit:
            places = np.flatnonzero((ids >= limit) | ((ids < 0) & (ids != ignored if skipped else True)))
            least = int(ids[places].min())
            scan.negative += negative
            scan.least_bad = least if scan.least_bad is None else min(scan.least_bad, least)
            scan.bad.count += len(places)
            scan.bad.places += [rows.place(ids, scan.total, int(at)) for at in places[: scan.bad.room]]
        if limit <= MAX_COUNTED_ROWS:
            sample = ids[-self._seen % every :: every]
            if has_negative or largest >= limit:
                sample = sample[(sample >= 0) & (sample < limit)]
            self._seen += len(ids)
            self._sampled += len(sample)
            self._sample.append(sample.astype(np.intp))
            if self._sampled > _IDS_PER_COUNT:
                self._count()

    def _count(self) -> None:
        if self._sample:
            self._scan.add(
                Scan(counts=np.bincount(np.concatenate(self._sample), minlength=self.question.rows))
            )
            self._sample, self._sampled = [], 0
