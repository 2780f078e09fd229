"""Check every id of a field against its limit, in threads, with memory flat in the size of the data."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from ckptcheck.files.progress import progress
from ckptcheck.records.dataset import Chunk, Field, Place, Scan, Shard

SHOWN_PLACES = 3
# Counting each id costs ten times as much as the range check, so a long split is counted from a sample.
MAX_COUNTED_IDS = 4_000_000
MAX_COUNTED_ROWS = 4_000_000
_CHUNKS_PER_TASK = 32
_MAX_THREADS = 8


def scan(field: Field, rows: int | None, count_all: bool = False) -> Scan:
    """With no `rows`, only the range of the ids is found."""
    result = Scan()
    size = sum(shard.total * np.dtype(shard.dtype).itemsize for shard in field.shards)
    threads = min(os.cpu_count() or 1, _MAX_THREADS)
    with progress(field.name, size) as advance, ThreadPoolExecutor(threads) as pool:
        for shard in field.shards:
            every = 1 if count_all else -(-shard.total // MAX_COUNTED_IDS) or 1
            if every > 1:
                result.sampled.add(shard.split)
            starts = range(0, len(shard.chunks), _CHUNKS_PER_TASK)
            tasks = [pool.submit(_scan_run, shard, start, rows, every, advance) for start in starts]
            try:
                while tasks:
                    _merge(result, tasks.pop(0).result())
            finally:
                for task in tasks:
                    task.cancel()
    return result


def _scan_run(shard: Shard, start: int, rows: int | None, every: int, advance: Callable[[int], None]) -> Scan:
    result = Scan()
    chunks: Sequence[Chunk] = shard.chunks[start : start + _CHUNKS_PER_TASK]
    for number, chunk in enumerate(chunks, start):
        ids = chunk.ids()
        if not ids.size:
            continue
        smallest, largest = 0 if ids.dtype.kind == "u" else int(ids.min()), int(ids.max())
        part = Scan(ids.size, smallest, largest)
        advance(ids.size * np.dtype(shard.dtype).itemsize)
        if rows is not None and (smallest < 0 or largest >= rows):
            bad = (ids < 0) | (ids >= rows)
            places = np.flatnonzero(bad)
            part.bad = len(places)
            wanted = places[: SHOWN_PLACES - len(result.places)]
            part.places = [_place(shard, chunk.first + int(at), int(ids[at])) for at in wanted]
            ids = ids[~bad]
        if rows is not None and rows <= MAX_COUNTED_ROWS and number % every == 0:
            part.frequencies[shard.split] = np.bincount(ids.astype(np.intp), minlength=rows)
        _merge(result, part)
    return result


def _place(shard: Shard, at: int, value: int) -> Place:
    if shard.lengths is None:
        return Place(shard.path, None, at, value)
    ends = np.cumsum(shard.lengths(), dtype=np.int64)
    row = int(np.searchsorted(ends, at, side="right"))
    return Place(shard.path, row, at - (int(ends[row - 1]) if row else 0), value)


def _merge(into: Scan, part: Scan) -> None:
    into.total += part.total
    into.bad += part.bad
    into.smallest = min((n for n in (into.smallest, part.smallest) if n is not None), default=None)
    into.largest = max((n for n in (into.largest, part.largest) if n is not None), default=None)
    into.places = (into.places + part.places)[:SHOWN_PLACES]
    for split, counts in part.frequencies.items():
        into.frequencies[split] = into.frequencies.get(split, 0) + counts
