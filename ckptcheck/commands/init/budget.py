"""The time that `init` may spend on one file, and on all of them."""

from __future__ import annotations

import signal
import threading
import time
from collections.abc import Callable
from types import FrameType
from typing import TypeVar

MAX_ENTRY_SECONDS = 20.0
MAX_SECONDS = 300.0

_Result = TypeVar("_Result")


class OutOfTime(KeyboardInterrupt):
    """It ends a check as Ctrl-C does, so no reader takes it for damage and each cleans up."""


class TimeBudget:
    def __init__(self) -> None:
        self._end = time.monotonic() + MAX_SECONDS

    @property
    def limits(self) -> str:
        return f"the limits are {MAX_ENTRY_SECONDS:g} s for one entry and {MAX_SECONDS:g} s for all"

    def spend(self, work: Callable[[], _Result]) -> _Result:
        """Raises OutOfTime. Where there is no alarm signal, work that has begun is finished."""
        seconds = min(MAX_ENTRY_SECONDS, self._end - time.monotonic())
        if seconds <= 0:
            raise OutOfTime
        if not hasattr(signal, "setitimer") or threading.current_thread() is not threading.main_thread():
            return work()
        earlier = signal.signal(signal.SIGALRM, _interrupt)
        try:
            signal.setitimer(signal.ITIMER_REAL, seconds)
            return work()
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
            signal.signal(signal.SIGALRM, earlier)


def _interrupt(_number: int, _frame: FrameType | None) -> None:
    raise OutOfTime
