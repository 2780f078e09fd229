"""A progress bar on stderr, for reads and writes that turn out to be long."""

from __future__ import annotations

import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

QUIET_SECONDS = 0.5


@contextmanager
def progress(title: str, total_bytes: int) -> Iterator[Callable[[int], None]]:
    """Yields a function that any thread calls with the bytes it has finished."""
    if not sys.stderr.isatty() or os.environ.get("TERM") == "dumb":
        yield lambda _done: None
        return
    started, lock, finished = time.monotonic(), threading.Lock(), 0
    show: Callable[[int], None] | None = None

    def advance(done: int) -> None:
        nonlocal finished, show
        with lock:
            finished += done
            if show is None and time.monotonic() - started > QUIET_SECONDS:
                show = _open_bar(title, total_bytes, cleanup)
            if show is not None:
                show(finished)

    with ExitStack() as cleanup:
        yield advance


def _open_bar(title: str, total_bytes: int, cleanup: ExitStack) -> Callable[[int], None]:
    from rich import progress as bars
    from rich.console import Console

    bar = bars.Progress(
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.DownloadColumn(),
        bars.TransferSpeedColumn(),
        bars.TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
    )
    cleanup.enter_context(bar)
    task = bar.add_task(title, total=total_bytes)
    return lambda finished: bar.update(task, completed=finished)
