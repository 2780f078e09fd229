"""A command that failed: through a fault of its own, or through something that a dry run cannot do."""

from __future__ import annotations

import re
import signal

from ckptcheck.frameworks.gpu_failures import CPU_LIMITS, GPU_CODE, REAL_GPU
from ckptcheck.records.findings import Finding
from ckptcheck.records.run import Crash, Raised, Trace
from ckptcheck.records.wording import shortened
from ckptcheck.rules.run_site import at, place

SHOWN_LINES = 6
MAX_MESSAGE = 300

_REFUSED_WRITE = "it writes to a place that cannot be redirected here, so the write was refused"
_REFUSALS = {
    "overlay": r"Read-only file system|Invalid cross-device link|Value too large for defined data type",
    "landlock": r"Permission denied|Invalid cross-device link",
}


def limit_met(trace: Trace) -> str | None:
    """Why the failure is the dry run's and not the user's, where it is."""
    if trace.status in (-signal.SIGKILL, 128 + signal.SIGKILL):
        return "the command was killed, as happens when this machine runs out of memory"
    crash = trace.crash
    if crash and crash.ours:
        return _cannot_follow(crash, "its pretence of a GPU failed", summary(crash))
    if crash and crash.frames and GPU_CODE.search(crash.frames[-1].path or ""):
        return _cannot_follow(crash, REAL_GPU, summary(crash))
    lines = [_line(cause) for cause in crash.causes] if crash else trace.last_output[-2:]
    refusal = [(_REFUSALS[trace.containment], _REFUSED_WRITE)] if trace.containment in _REFUSALS else []
    for pattern, why in (*CPU_LIMITS, *refusal):
        for line in lines:
            if re.search(pattern, line):
                return _cannot_follow(crash, why, _brief(line))
    return None


def _cannot_follow(crash: Crash | None, why: str, failure: str) -> str:
    where = f" at {place(crash.site)}" if crash and crash.site.path else ""
    return f"the dry run cannot follow the command{where}: {why} ({failure})"


def run_failed(trace: Trace) -> Finding:
    if trace.crash is not None:
        return crashed(trace.crash, trace.steps)
    status = trace.status or 0
    how = f"exited with status {status}" if status > 0 else f"was ended by signal {-status}"
    return Finding(
        "run-failed",
        "error",
        f"the command {how} {_when(trace.steps)}",
        data={"status": status},
        evidence=tuple((line[:MAX_MESSAGE], "") for line in trace.last_output[-SHOWN_LINES:]),
    )


def crashed(crash: Crash, steps: int) -> Finding:
    raised = crash.causes[0]
    rest = raised.message.strip().splitlines()[1:][-SHOWN_LINES:]
    frames = [(place(frame), frame.text) for frame in crash.frames]
    finding = Finding(
        "run-failed",
        "error",
        f"the command stopped {_when(steps)} with {summary(crash)}",
        data={"exception": raised.kind},
        evidence=(*(frames if len(frames) > 1 else ()), *((line[:MAX_MESSAGE], "") for line in rest)),
    )
    return at(crash.site._replace(library=None), finding)


def summary(crash: Crash) -> str:
    return _brief(_line(crash.causes[0]))


def _line(raised: Raised) -> str:
    return f"{raised.kind}: {raised.message.strip()}".removesuffix(": ")


def _brief(text: str) -> str:
    return shortened(text.strip().partition("\n")[0], MAX_MESSAGE)


def _when(steps: int) -> str:
    return f"after step {steps}" if steps else "before its first step"
