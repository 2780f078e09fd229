"""Record what would stop the real run, and what did stop this one."""

from __future__ import annotations

import linecache
import re
import sys
import threading
import traceback
from collections import Counter
from types import FrameType, TracebackType
from typing import Any

from .. import failures
from ..patching import Function, after_import, around
from . import stack
from .session import emit, plan, stop

TRACEBACK_FRAMES = 4

_PASSES_ON = re.compile(r"\b(func|original|kernel|getter|step|load|run_backward|exec_module|on_cpu)\(|raise ")
_repeats: Counter[tuple[Any, ...]] = Counter()


def record(event: str, **fields: Any) -> None:
    site = stack.here()
    place = (event, site.get("path"), site.get("line"))
    _repeats[place] += 1
    if _repeats[place] == 1:
        emit(event, site=site, **fields)
    elif _repeats[place] > plan["steps"]:
        # A loop that swallows the same fault in every batch never takes a step.
        stop("fault")


def named(error: Exception, operation: str, cause: str) -> Exception:
    """For a refusal that is a fault only if it ends the run, since code may catch it and do without."""
    fault = {"site": stack.here(), "operation": operation, "cause": cause, "cpu": None, "cuda": None}
    error._ckptcheck_fault = fault  # type: ignore[attr-defined]
    return error


def forgive(event: str, site: dict[str, Any]) -> None:
    _repeats.pop((event, site.get("path"), site.get("line")), None)
    emit("forgiven", site=site)


def install() -> None:
    @around(sys, "excepthook")
    def uncaught(original: Function, kind: Any, error: BaseException, trace: Any) -> None:
        crash(error)
        _hide_our_frames(error)
        original(kind, error, error.__traceback__)

    @around(threading, "excepthook")
    def uncaught_in_thread(original: Function, details: Any) -> None:
        if not isinstance(details.exc_value, SystemExit):
            crash(details.exc_value, aside=True)
        original(details)

    @around(sys, "exit")
    def leave(original: Function, *status: Any) -> None:
        # Hydra and its like print the exception themselves, and exit while handling it.
        error = sys.exc_info()[1]
        if isinstance(error, Exception) and status and status[0]:
            crash(error)
        original(*status)

    after_import("multiprocessing.process", _watch_children)


def _watch_children(module: Any) -> None:
    @around(module.BaseProcess, "run")
    def run(original: Function, process: Any) -> None:
        try:
            original(process)
        except Exception as error:
            crash(error, aside=True)
            _hide_our_frames(error)
            raise


def crash(error: BaseException, aside: bool = False) -> None:
    """`aside` says that it ended a thread or a child, which the command may outlive."""
    fault = getattr(error, "_ckptcheck_fault", None) or getattr(error.__cause__, "_ckptcheck_fault", None)
    if fault and not aside:
        emit("device", **fault)
    frames = list(traceback.walk_tb(error.__traceback__))
    theirs = [(frame, line) for frame, line in frames if not stack.is_ours(frame.f_code.co_filename)]
    shown = traceback.StackSummary.extract(iter(theirs[-TRACEBACK_FRAMES:]))
    emit(
        "crash",
        causes=[_described(cause) for cause in _chain(error)],
        site=stack.site(reversed(frames)),
        frames=[(entry.filename, entry.lineno, entry.line) for entry in shown],
        aside=aside,
        ours=bool(frames) and _is_our_own(*frames[-1]),
        absent_entry=failures.absent_entry(error),
        absent_files=failures.absent_files(),
    )


def _chain(error: BaseException) -> list[BaseException]:
    causes: list[BaseException] = []
    link: BaseException | None = error
    while link is not None and link not in causes:
        causes.append(link)
        link = link.__cause__ or link.__context__
    return causes


def _hide_our_frames(error: BaseException) -> None:
    """Leave the traceback as the real run would print it, unless the fault is ours."""
    for cause in _chain(error):
        entries, entry = [], cause.__traceback__
        while entry is not None:
            entries.append(entry)
            entry = entry.tb_next
        if entries and not _is_our_own(entries[-1].tb_frame, entries[-1].tb_lineno):
            kept = None
            for each in reversed(entries):
                if not stack.is_ours(each.tb_frame.f_code.co_filename):
                    kept = TracebackType(kept, each.tb_frame, each.tb_lasti, each.tb_lineno)
            cause.__traceback__ = kept


def _is_our_own(frame: FrameType, line: int) -> bool:
    """Whether the fake GPU itself failed on this line, and did not pass on a call or a refusal."""
    path = frame.f_code.co_filename
    return stack.is_ours(path) and not _PASSES_ON.search(linecache.getline(path, line))


def _described(error: BaseException) -> dict[str, Any]:
    try:
        message = str(error)
    except Exception:
        message = ""
    filename = getattr(error, "filename", None) if isinstance(error, OSError) else None
    return {"kind": type(error).__name__, "message": message[-4000:], "filename": filename}
