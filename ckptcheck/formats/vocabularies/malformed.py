"""All that is wrong with the lines of one vocabulary file."""

from __future__ import annotations

from collections.abc import Sequence

from ckptcheck.records.facts import Fact, Severity
from ckptcheck.records.facts.files import Flaw, Malformed
from ckptcheck.records.wording import shortened


def malformed(path: str, flaws: Sequence[Flaw], severity: Severity = "error") -> tuple[Fact, ...]:
    return (Malformed(path, flaws, severity=severity),) if flaws else ()


def quoted(token: str) -> str:
    return f"'{shortened(token, 60)}'"
