"""One finding for all that is wrong with the lines of one vocabulary file."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ckptcheck.records.findings import Finding, Fix, Severity
from ckptcheck.records.wording import count, shortened


class Flaw(NamedTuple):
    line: int | None
    what: str
    effect: str
    advice: str


def malformed(path: str, flaws: Sequence[Flaw], severity: Severity = "error") -> tuple[Finding, ...]:
    if not flaws:
        return ()
    first, others = flaws[0], flaws[1:]
    more = f", and {count(len(others), 'more flaw')}" if others else ""
    return (
        Finding(
            "vocab-malformed",
            severity,
            f"{path} {first.what}{more}",
            path,
            first.line,
            data={"count": len(flaws)},
            evidence=tuple((f"line {flaw.line}", flaw.what) for flaw in others[:3] if flaw.line),
            effect=first.effect,
            fixes=tuple(Fix(advice) for advice in dict.fromkeys(flaw.advice for flaw in flaws)),
        ),
    )


def quoted(token: str) -> str:
    return f"'{shortened(token, 60)}'"
