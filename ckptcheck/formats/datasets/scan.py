"""Check every id of some fields, chunk by chunk, with memory flat in the size of the data."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing

from ckptcheck.files.progress import progress
from ckptcheck.files.threads import in_order
from ckptcheck.formats.datasets.tally import Outcome, Task, scan_chunk
from ckptcheck.records.dataset import Bound, Chunk, Field, Question, Scan, Scanned
from ckptcheck.records.log import Log
from ckptcheck.records.wording import command

# Counting each id costs ten times as much as the range check, so a longer split is counted from a sample.
MAX_COUNTED_BYTES = 8 << 20
SAMPLE_BYTES = 1 << 20


class _Stopped(Exception):
    """Ends a long chunk whose outcome is no longer wanted."""


def scan(
    bound: Sequence[tuple[Field, Bound]], log: Log, scheduler: str | None = None, count_all: bool = False
) -> list[Scanned]:
    """A chunk that cannot be read is logged as an error. Threads and a cluster give the same result."""
    splits = [{shard.split: Scan() for shard in field.shards} for field, _ in bound]
    # The columns of a table are read in one pass. Each question has the scan that it adds to.
    plans: dict[int, tuple[Task, list[Scan]]] = {}
    for (field, limits), scans in zip(bound, splits, strict=True):
        for chunk, question, split in _questions(field, limits, count_all):
            task, sums = plans.get(id(chunk), (Task(chunk, ()), []))
            plans[id(chunk)] = (Task(chunk, (*task.questions, question)), [*sums, scans[split]])
    tasks = [task for task, _ in plans.values()]
    rows_before: dict[str, int] = {}
    damaged = set()
    size = sum(task.chunk.size for task in tasks)
    with progress("ids", size) as advance, closing(_run(tasks, scheduler, advance)) as outcomes:
        for (task, sums), outcome in zip(plans.values(), outcomes, strict=True):
            path = task.questions[0].path
            start = rows_before.get(path, 0) if task.chunk.first is None else task.chunk.first
            rows_before[path] = start + outcome.scans[0].rows
            for total, part in zip(sums, outcome.scans, strict=True):
                total.add(part, start)
            if outcome.damage and path not in damaged:
                damaged.add(path)
                log.add(outcome.damage)
            for column in outcome.late:
                why = f"the first records lack it; pass {command('--field', f'{column}=LIMIT')}"
                log.skip("data", f"{column} in {path}", why)
    return [Scanned(field, limits, scans) for (field, limits), scans in zip(bound, splits, strict=True)]


def _questions(field: Field, bound: Bound, count_all: bool) -> Iterator[tuple[Chunk, Question, str]]:
    sizes: Counter[str] = Counter()
    for shard in field.shards:
        sizes[shard.split] += sum(chunk.size for chunk in shard.chunks)
    for shard in field.shards:
        is_exact = count_all or field.layout == "scalars" or sizes[shard.split] <= MAX_COUNTED_BYTES
        every = 1 if is_exact else _prime_from(sizes[shard.split] // SAMPLE_BYTES)
        question = Question(
            shard.path, shard.column, bound.limit.rows, bound.ignored, bound.positions, every, bound.markers
        )
        yield from ((chunk, question, shard.split) for chunk in shard.chunks)


def _prime_from(least: int) -> int:
    """A step that shares a factor with the length of padded rows would see only some of their columns."""
    number = least
    while any(number % factor == 0 for factor in range(2, int(number**0.5) + 1)):
        number += 1
    return number


def _run(
    tasks: Sequence[Task], scheduler: str | None, advance: Callable[[int], None]
) -> Generator[Outcome, None, None]:
    if scheduler is None:
        return _in_threads(tasks, advance)
    from ckptcheck.formats.datasets.cluster import on_cluster

    return on_cluster(tasks, scheduler, advance)


def _in_threads(tasks: Sequence[Task], advance: Callable[[int], None]) -> Generator[Outcome, None, None]:
    is_over = False

    def work(task: Task) -> Outcome:
        left = task.chunk.size

        def step(done: int) -> None:
            nonlocal left
            if is_over:
                raise _Stopped
            advance(min(done, left))
            left -= min(done, left)

        step(0)
        outcome = scan_chunk(task, step)
        advance(left)
        return outcome

    def stop() -> None:
        nonlocal is_over
        is_over = True

    return in_order(work, tasks, stop)
