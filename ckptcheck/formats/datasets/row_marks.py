"""Count how rows start and end, and where labels and inputs differ in length, as a chunk's blocks go by."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ckptcheck.records.dataset import Block, Mark, Markers, Place, Question, Scan, Tally

GLANCED_ROWS = 256


class RowMarks:
    """Only labels, and the inputs beside them, cost a pass over their ids."""

    def __init__(self, questions: Sequence[Question]) -> None:
        self._columns = {q.column: _Column(q, q.markers) for q in questions if q.markers}
        self._labels = next((column for column in self._columns.values() if column.markers.is_labels), None)
        self._inputs = next(
            (column for column in self._columns.values() if not column.markers.is_labels), None
        )

    def watched(self, block: Block) -> Block:
        column = self._columns.get(block.column)
        if column is None or block.lengths is None or block.sequences is not None:
            return block
        if self._labels is None:
            return block._replace(ids=column.glancing(block, block.lengths))
        if self._inputs and self._labels.markers.follows_inputs:
            column.waiting = np.concatenate([column.waiting, block.lengths])
            self._labels.compare_lengths(self._inputs)
        return block._replace(ids=column.passing(block.ids, block.lengths))

    def add_to(self, column: str, scan: Scan) -> Scan:
        if column in self._columns:
            scan.marks = self._columns[column].marks
        return scan


class _Column:
    def __init__(self, question: Question, markers: Markers) -> None:
        self.markers = markers
        self.marks: dict[Mark, Tally] = {}
        # The lengths of the rows that the other column has yet to reach.
        self.waiting: NDArray[Any] = np.empty(0, np.int64)
        self._question = question
        self._rows = self._compared = 0

    def glancing(self, block: Block, lengths: NDArray[Any]) -> Iterator[NDArray[Any]]:
        """A look at every row would cost more than the range check, so the first rows decide on it."""
        pieces = iter(block.ids)
        ids = next(pieces, np.empty(0, np.int64))
        starts = np.concatenate([[0], np.cumsum(lengths[: GLANCED_ROWS - 1], dtype=np.int64)])
        starts = starts[starts < len(ids) - 1]
        start = self.markers.start
        is_doubled = start is not None and ((ids[starts] == start) & (ids[starts + 1] == start)).any()
        if is_doubled or len(lengths) <= GLANCED_ROWS:
            yield from self.passing(chain([ids], pieces), lengths)
        else:
            yield from chain([ids], pieces)
            self._rows += len(lengths)

    def passing(self, pieces: Iterable[NDArray[Any]], lengths: NDArray[Any]) -> Iterator[NDArray[Any]]:
        rows = np.flatnonzero(lengths >= 2)
        ends = np.cumsum(lengths, dtype=np.int64)[rows]
        starts = ends - lengths[rows].astype(np.int64)
        wanted = [starts, starts + 1, ends - 2, ends - 1] if self.markers.is_labels else [starts, starts + 1]
        edges = [np.empty(len(rows), np.int64) for _ in wanted]
        done = 0
        for ids in pieces:
            for places, values in zip(wanted, edges, strict=True):
                low, high = places.searchsorted((done, done + len(ids)))
                values[low:high] = ids[places[low:high] - done]
            for end in self.markers.ends:
                self.marks.setdefault("end", Tally()).count += int(np.count_nonzero(ids == end))
            done += len(ids)
            yield ids
        self._mark_edges(rows + self._rows, edges)
        self._rows += len(lengths)

    def compare_lengths(self, inputs: _Column) -> None:
        both = min(len(self.waiting), len(inputs.waiting))
        excess = self.waiting[:both] - inputs.waiting[:both]
        # An absent value has no length, and is a null.
        uneven = np.flatnonzero((excess != 0) & (self.waiting[:both] > 0) & (inputs.waiting[:both] > 0))
        self._mark("uneven", uneven + self._compared, excess[uneven])
        self._compared += both
        self.waiting, inputs.waiting = self.waiting[both:], inputs.waiting[both:]

    def _mark_edges(self, rows: NDArray[Any], edges: Sequence[NDArray[Any]]) -> None:
        start, pad = self.markers.start, self.markers.pad
        first, second, *last_two = edges
        if not self.markers.is_labels:
            if start is not None:
                self._mark("doubled", rows[(first == start) & (second == start)])
            return
        self._mark("prompted", rows[first == self._question.ignored])
        if pad is not None:
            before_last, last = last_two
            has_run = ((first == pad) & (second == pad)) | ((before_last == pad) & (last == pad))
            has_one = ((first == pad) | (last == pad)) & self.markers.only_pads
            self._mark("pad-run", rows[has_run])
            self._mark("padded", rows[has_run | has_one])

    def _mark(self, mark: Mark, rows: NDArray[Any], values: NDArray[Any] | None = None) -> None:
        tally = self.marks.setdefault(mark, Tally())
        tally.count += len(rows)
        for number, row in enumerate(rows[: tally.room].tolist()):
            value = 0 if values is None else int(values[number])
            tally.places.append(Place(self._question.path, row, value=value))
