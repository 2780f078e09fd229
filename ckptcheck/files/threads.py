"""Keep the cores and the disk busy together. numpy and reads let other threads run."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from typing import TypeVar

MAX_THREADS = 8
# Waking a thread for each small block would cost as much as the thread saves.
_BATCH_BYTES = 4 << 20

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


def thread_count() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, MAX_THREADS)


def in_order(
    work: Callable[[_Item], _Result], items: Iterable[_Item], on_end: Callable[[], None] = lambda: None
) -> Generator[_Result, None, None]:
    """Unlike `Executor.map`, it holds only a few results. `on_end` may cut short the work that is running."""
    threads = thread_count()
    running: deque[Future[_Result]] = deque()
    pool = ThreadPoolExecutor(threads)
    try:
        for item in items:
            running.append(pool.submit(work, item))
            if len(running) > 3 * threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        on_end()
        pool.shutdown(cancel_futures=True)


def one_ahead(blocks: Iterable[bytes]) -> Iterator[bytes]:
    """Each batch of blocks is made in another thread while the one before it is used."""
    source, context = iter(blocks), copy_context()
    with ThreadPoolExecutor(1) as worker:
        coming = worker.submit(context.run, _batch, source)
        while batch := coming.result():
            coming = worker.submit(context.run, _batch, source)
            yield from batch


def _batch(blocks: Iterator[bytes]) -> list[bytes]:
    batch, size = [], 0
    for block in blocks:
        batch.append(block)
        size += len(block)
        if size >= _BATCH_BYTES:
            break
    return batch
