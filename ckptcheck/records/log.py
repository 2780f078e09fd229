"""Where a check puts its results."""

from __future__ import annotations

from collections.abc import Iterable
from importlib import import_module
from typing import Any

from ckptcheck.records.facts import Fact
from ckptcheck.records.findings import Finding, Skipped, Table


class Log:
    """Collects results while a check runs, so that a later failure loses none of them."""

    def __init__(self) -> None:
        self.findings: list[Finding] = []
        self.checked: list[str] = []
        self.skipped: list[Skipped] = []
        self.tables: list[Table] = []
        # Further top-level fields of the JSON report.
        self.extra: dict[str, Any] = {}
        # Whether an error ended the check before its question was answered.
        self.stopped_early = False

    def add(self, *facts: Fact | Finding) -> None:
        self.findings.extend(map(worded, facts))

    def check(self, what: str) -> None:
        self.checked.append(what)

    def skip(self, what: str, why: str) -> None:
        self.skipped.append(Skipped(what, why))

    def take(self, remarks: Iterable[Fact | Finding | Skipped]) -> None:
        """Record what a reader noticed on its way."""
        for remark in remarks:
            if isinstance(remark, Skipped):
                self.skipped.append(remark)
            else:
                self.add(remark)

    @property
    def has_errors(self) -> bool:
        return any(finding.severity == "error" for finding in self.findings)


def worded(fact: Fact | Finding) -> Finding:
    found: Finding = fact if isinstance(fact, Finding) else import_module("ckptcheck.rules").finding_of(fact)
    return found
