"""The finished answer to one question."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from ckptcheck.records.facts import Fact
from ckptcheck.records.facts.files import Missing, NeedsClasses
from ckptcheck.records.findings import Finding, Skipped, Table
from ckptcheck.records.log import Log
from ckptcheck.records.options import FailOn
from ckptcheck.reports import render
from ckptcheck.reports.shown_rows import shown_rows
from ckptcheck.reports.visible import visible
from ckptcheck.rules import finding_of

Verdict = Literal["pass", "fail", "unknown"]

_ORDER = {"error": 0, "warning": 1, "note": 2}
_EXIT_STATUS = {"pass": 0, "fail": 1, "unknown": 2}
_NOTEBOOK_COLOURS = {"pass": "#2da44e", "fail": "#cf222e", "unknown": "#bf8700"}


@dataclass(frozen=True, repr=False)
class Report:
    """Findings, with what was checked and what was not."""

    findings: tuple[Finding, ...] = ()
    checked: tuple[str, ...] = ()
    skipped: tuple[Skipped, ...] = ()
    # Why the question could not be asked, where it could not.
    reason: str | None = None
    fail_on: FailOn = "error"
    tables: tuple[Table, ...] = ()
    extra: Mapping[str, Any] = field(default_factory=dict)
    stopped_early: bool = False
    # The path that was given and leads nowhere, where that is the reason.
    not_found: Missing | None = None
    # Those of `checked` that prove nothing about a fit.
    routine: frozenset[str] = frozenset()
    # Whether a part that was merged into it has failed on its own terms.
    has_failed_part: bool = False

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
        if self.errors or self.has_failed_part or (self.fail_on != "error" and self.warnings):
            return "fail"
        return "fail" if self.fail_on == "incomplete" and not self.complete else "pass"

    @property
    def gaps(self) -> tuple[Skipped, ...]:
        """What was not checked, though the answer depends on it."""
        return tuple(skip for skip in self.skipped if skip.matters)

    @property
    def complete(self) -> bool:
        return self.reason is None and not self.stopped_early and not self.gaps

    @property
    def exit_status(self) -> int:
        return _EXIT_STATUS[self.verdict]

    def raise_for_errors(self) -> None:
        """Raise `CheckFailed` unless the verdict is a pass. What could not be checked has not passed."""
        __tracebackhide__ = True
        if not self:
            raise CheckFailed(str(self), self)

    def to_dict(self) -> dict[str, Any]:
        """The JSON report, as plain values."""
        import json

        document: dict[str, Any] = json.loads(render(self, "json"))
        return document

    def __bool__(self) -> bool:
        return self.verdict == "pass"

    def __str__(self) -> str:
        return shown_rows(self) + render(self, "text").rstrip("\n")

    def __repr__(self) -> str:
        alarms = [f"{finding.rule}: {finding.message}" for finding in self.errors + self.warnings]
        causes = "; ".join([self.reason] if self.reason else alarms) or "no errors"
        state = "incomplete" if self and not self.complete else self.verdict
        return f"<Report {state}: {visible(causes)}>"

    def _repr_html_(self) -> str:
        from html import escape

        edge = (
            "border-left: 4px solid "
            f"{_NOTEBOOK_COLOURS['unknown' if self and not self.complete else self.verdict]}; "
            "padding-left: 1em"
        )
        # The class keeps a notebook from reading dollar signs in the text as mathematics.
        return f'<pre class="tex2jax_ignore mathjax_ignore" style="{edge}">{escape(str(self))}</pre>'


class CheckFailed(Exception):
    """A check did not pass. The message is the whole report, and `report` is the report itself."""

    # torch and pickle both build an exception again from its message alone.
    def __init__(self, message: str, report: Report | None = None) -> None:
        super().__init__(message)
        self.report = Report(reason=message) if report is None else report


def _without_superseded(facts: Sequence[Fact]) -> list[Fact]:
    """A file's classes are a note on reading it. Once a loader is seen to refuse them, that says it all."""
    needs = [fact for fact in facts if isinstance(fact, NeedsClasses)]
    refused = {fact.path for fact in needs if fact.is_error}
    milder = {fact for fact in needs if fact.path in refused and not fact.is_error}
    return [fact for fact in facts if fact not in milder]


def conclude(log: Log, reason: str | None = None) -> Report:
    """The report of a finished check. One that checked nothing is never a pass."""
    if reason is None and not log.checked and not log.has_errors:
        reason = "nothing could be checked"
    return Report(
        findings=distinct([finding_of(fact) for fact in _without_superseded(log.facts)]),
        checked=tuple(dict.fromkeys(log.checked)),
        skipped=tuple(dict.fromkeys([*log.skipped, *log.coverage.forgotten])),
        reason=reason,
        tables=tuple(log.tables),
        extra=log.extra,
        stopped_early=log.stopped_early,
        routine=frozenset(log.routine),
    )


def judged(report: Report, ignore: Collection[str], fail_on: FailOn) -> Report:
    """The report with the findings of ignored rules turned into notes, and the ignored gaps accepted."""
    findings = [replace(f, severity="note") if f.rule in ignore else f for f in report.findings]
    reason = report.reason
    is_unanswered = report.stopped_early or not report.checked
    if reason is None and is_unanswered and not any(f.severity == "error" for f in findings):
        reason = "nothing could be checked past the ignored finding"
    skipped = tuple(replace(skip, matters=False) if skip.code in ignore else skip for skip in report.skipped)
    return replace(report, findings=_by_severity(findings), skipped=skipped, fail_on=fail_on, reason=reason)


def distinct(findings: Collection[Finding]) -> tuple[Finding, ...]:
    """Each once, the gravest first."""
    return _by_severity(
        {(f.rule, f.severity, f.message, f.path, f.line, f.keys): f for f in findings}.values()
    )


def _by_severity(findings: Collection[Finding]) -> tuple[Finding, ...]:
    return tuple(sorted(findings, key=lambda finding: _ORDER[finding.severity]))
