"""A command that failed through a fault of its own."""

from __future__ import annotations

from ckptcheck.compare.run.facts import Crashed, Exited
from ckptcheck.records.findings import Finding
from ckptcheck.records.run_wording import MAX_MESSAGE, crash_line, site_text
from ckptcheck.rules.base import finding, to_finding

SHOWN_LINES = 6


@to_finding.register
def _exited(fact: Exited) -> Finding:
    status, lines = fact.trace.status or 0, fact.trace.last_output[-SHOWN_LINES:]
    how = f"exited with status {status}" if status > 0 else f"was ended by signal {-status}"
    rows = tuple((line[:MAX_MESSAGE], "") for line in lines)
    return finding(
        fact, f"the command {how} {_when(fact.trace.steps)}", data={"status": status}, evidence=rows
    )


@to_finding.register
def _crashed(fact: Crashed) -> Finding:
    raised, frames = fact.crash.causes[0], fact.crash.frames
    rows = [(site_text(frame), frame.text) for frame in frames] if len(frames) > 1 else []
    rows += [(line[:MAX_MESSAGE], "") for line in raised.message.strip().splitlines()[1:][-SHOWN_LINES:]]
    rows += [(path, "was looked for, and does not exist") for path in fact.absent_files]
    message = f"the command stopped {_when(fact.steps)} with {crash_line(fact.crash)}"
    return finding(fact, message, data={"exception": raised.kind}, evidence=tuple(rows))


def _when(steps: int) -> str:
    return f"after step {steps}" if steps else "before its first step"
