"""The finished answer to one question."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from ckptcheck.records.findings import Finding, Log, Skipped, Table

Verdict = Literal["pass", "fail", "unknown"]

_ORDER = {"error": 0, "warning": 1, "note": 2}
_EXIT_STATUS = {"pass": 0, "fail": 1, "unknown": 2}


@dataclass(frozen=True)
class Report:
    """Findings, with what was checked and what was not."""

    findings: tuple[Finding, ...] = ()
    checked: tuple[str, ...] = ()
    skipped: tuple[Skipped, ...] = ()
    # Why the question could not be asked, where it could not.
    reason: str | None = None
    fail_on: Literal["error", "warning"] = "error"
    tables: tuple[Table, ...] = field(default=(), repr=False)
    extra: Mapping[str, Any] = field(default_factory=dict, repr=False)

    @property
    def errors(self) -> tuple[Finding, ...]:
        return tuple(finding for finding in self.findings if finding.severity == "error")

    @property
    def warnings(self) -> tuple[Finding, ...]:
        return tuple(finding for finding in self.findings if finding.severity == "warning")

    @property
    def verdict(self) -> Verdict:
        if self.reason is not None:
            return "unknown"
        return "fail" if self.errors or (self.fail_on == "warning" and self.warnings) else "pass"

    @property
    def exit_status(self) -> int:
        return _EXIT_STATUS[self.verdict]


def conclude(log: Log, reason: str | None = None) -> Report:
    """The report of a finished check. One that checked nothing is never a pass."""
    if reason is None and not log.checked and not log.has_errors:
        reason = "nothing could be checked"
    distinct = {(f.rule, f.severity, f.message, f.path, f.line, f.keys): f for f in log.findings}
    return Report(
        findings=_by_severity(distinct.values()),
        checked=tuple(dict.fromkeys(log.checked)),
        skipped=tuple(dict.fromkeys(log.skipped)),
        reason=reason,
        tables=tuple(log.tables),
        extra=log.extra,
    )


def judged(report: Report, ignore: Collection[str], fail_on: Literal["error", "warning"]) -> Report:
    """The report with the findings of ignored rules turned into notes."""
    findings = [replace(f, severity="note") if f.rule in ignore else f for f in report.findings]
    reason = report.reason
    if reason is None and not report.checked and not any(f.severity == "error" for f in findings):
        reason = "nothing could be checked past the ignored finding"
    return replace(report, findings=_by_severity(findings), fail_on=fail_on, reason=reason)


def _by_severity(findings: Collection[Finding]) -> tuple[Finding, ...]:
    return tuple(sorted(findings, key=lambda finding: _ORDER[finding.severity]))
