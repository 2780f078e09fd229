"""What the host asked of this run, and the log that answers it."""

from __future__ import annotations

import json
import os
import signal
import sys
import time
from contextlib import suppress
from typing import Any, NoReturn

from ..contained.start import sandbox

VARIABLE = "CKPTCHECK_DRY_RUN"
GRACE_SECONDS = 30

plan: dict[str, Any] = json.loads(os.environ.get(VARIABLE, "{}"))
# Bound before anything wraps it.
_open = os.open
_said: set[str] = set()


def emit(event: str, **fields: Any) -> None:
    """Append an event now: the script may yet swallow the exception, or be killed."""
    line = json.dumps({"event": event, "pid": os.getpid(), **fields}, default=str) + "\n"
    # Opened each time, because scripts close inherited descriptors.
    with suppress(OSError):
        log = _open(plan["log"], os.O_WRONLY | os.O_APPEND)
        try:
            os.write(log, line.encode())
        finally:
            os.close(log)


def emit_once(event: str, **fields: Any) -> None:
    said = repr((event, fields))
    if said not in _said:
        _said.add(said)
        emit(event, **fields)


def note_trained() -> None:
    """A script that left this process in the background need not be waited for any longer."""
    with suppress(OSError):
        os.close(_open(plan["trained"], os.O_WRONLY | os.O_CREAT))


def stop(why: str) -> NoReturn:
    """Have the whole command ended. An exception, or even an exit, would run its save-on-exit code."""
    emit("stop", why=why)
    for stream in (sys.stdout, sys.stderr):
        with suppress(Exception):
            stream.flush()
    with suppress(OSError):
        os.kill(sandbox["pid"], signal.SIGUSR1)
        time.sleep(GRACE_SECONDS)
    os._exit(0)


def give_up(reason: str) -> NoReturn:
    emit("unable", reason=reason)
    stop("unable")
