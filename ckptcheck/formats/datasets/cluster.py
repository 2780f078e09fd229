"""Have the workers of a Dask cluster scan the chunks. Only descriptions go out, and only sums come back."""

from __future__ import annotations

import asyncio
import io
import os
import pickle
import time
from collections import deque
from collections.abc import Callable, Generator, Sequence
from typing import Any, BinaryIO

from ckptcheck import __version__
from ckptcheck.files.locate import locate
from ckptcheck.formats.datasets.tally import Outcome, Task, scan_chunk
from ckptcheck.records.dataset import Scan
from ckptcheck.records.errors import CannotCheck, broken, needs_package
from ckptcheck.records.source import Source

CONNECT_SECONDS = 10
# How long a cluster may have no worker at all, as while a lost one is replaced.
IDLE_SECONDS = 60
TASKS_PER_THREAD = 4
MIN_TASKS = 32


class _Anchored(Source):
    """A worker has another working folder, but must name the file as the user did."""

    def __init__(self, path: str, absolute: str) -> None:
        super().__init__(path)
        self._absolute = absolute

    def size(self) -> int:
        return os.path.getsize(self._absolute)

    def open(self) -> BinaryIO:
        return open(self._absolute, "rb")


class _Packer(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if type(value) is Source:
            return _Anchored, (value.path, os.path.join(os.getcwd(), value.path))
        # A worker reaches a server with credentials of its own.
        return (locate, (value.path,)) if isinstance(value, Source) and not value.is_local else NotImplemented


def on_cluster(
    tasks: Sequence[Task], address: str, advance: Callable[[int], None]
) -> Generator[Outcome, None, None]:
    """The outcomes in order. Dask gives the chunks of a worker that dies to another."""
    try:
        import distributed
    except ImportError:
        raise needs_package("--scheduler", "distributed", "dask") from None
    try:
        client = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise CannotCheck(f"no Dask scheduler could be reached at {address}: {error}") from None
    with client:
        _require_ckptcheck(client, address)
        window = max(TASKS_PER_THREAD * sum(client.nthreads().values()), MIN_TASKS)
        running: deque[Any] = deque()
        for number, task in enumerate(tasks):
            ahead = tasks[number + len(running) : number + window]
            running.extend(client.submit(_scan_packed, __version__, _packed(t), pure=False) for t in ahead)
            yield _outcome(client, running.popleft(), task, address)
            advance(task.chunk.size)


def _packed(task: Task) -> bytes:
    stream = io.BytesIO()
    _Packer(stream).dump(task)
    return stream.getvalue()


def _scan_packed(version: str, packed: bytes) -> Outcome | str:
    if version != __version__:
        return f"a worker has ckptcheck {__version__}, and this is {version}"
    try:
        return scan_chunk(pickle.loads(packed))
    except CannotCheck as obstacle:
        return f"on a worker, {obstacle}"


def _require_ckptcheck(client: Any, address: str) -> None:
    from importlib.util import find_spec

    try:
        found = client.run(find_spec, "ckptcheck", on_error="ignore")
        found["the scheduler"] = client.run_on_scheduler(find_spec, "ckptcheck")
    except OSError as error:
        raise CannotCheck(f"the cluster at {address} does not answer: {error}") from None
    for name in (name for name, spec in found.items() if spec is None):
        raise CannotCheck(f"{name} of the cluster at {address} lacks ckptcheck; install it there")


def _outcome(client: Any, future: Any, task: Task, address: str) -> Outcome:
    from distributed import KilledWorker

    staffed = time.monotonic()
    while True:
        try:
            try:
                outcome: Outcome | str = future.result(timeout=1)
                break
            except (TimeoutError, asyncio.TimeoutError):
                staffed = time.monotonic() if client.nthreads() else staffed
        except KilledWorker:
            damage = broken(task.questions[0].path, "could not be read: each worker that tried it died")
            return Outcome([Scan() for _ in task.questions], damage.fact)
        except Exception as error:  # Whatever a worker raised, or the loss of the scheduler.
            cause = f"{type(error).__name__}: {error}"
            raise CannotCheck(
                f"the cluster at {address} failed on {task.questions[0].path}: {cause}"
            ) from None
        if time.monotonic() - staffed > IDLE_SECONDS:
            raise CannotCheck(f"the cluster at {address} has had no worker for {IDLE_SECONDS} seconds")
    if isinstance(outcome, str):
        raise CannotCheck(outcome)
    return outcome
