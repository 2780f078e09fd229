"""Reports made from finished reports: several as one, and one with no commands."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from ckptcheck.records.findings import Finding, Skipped, Table
from ckptcheck.records.wording import command, path_word
from ckptcheck.reports.report import Report, distinct, judged
from ckptcheck.reports.terminal import outcome, summary

if TYPE_CHECKING:
    from collections.abc import Collection

    from ckptcheck.records.options import FailOn


def without_commands(report: Report) -> Report:
    """No command can name an object in memory, so fixes are only advice."""
    findings = (
        replace(finding, fixes=tuple(replace(fix, command=None) for fix in finding.fixes))
        for finding in report.findings
    )
    skipped = (replace(skip, command=None) for skip in report.skipped)
    return replace(report, findings=tuple(findings), skipped=tuple(skipped))


def as_part(report: Report, ignore: Collection[str], fail_on: FailOn) -> Report:
    """Judged on its own terms, in a way that still holds once it is merged with others."""
    if report.not_found:
        # A listed file that has gone is an answer. Only on the command line is it a slip of the user's.
        checked = (*report.checked, "that its files exist")
        report = replace(report, reason=None, checked=checked, stopped_early=True)
    report = judged(report, ignore, fail_on)
    if fail_on == "error":
        return report
    raised = [replace(f, severity="error") if f.severity == "warning" else f for f in report.findings]
    return replace(report, findings=tuple(raised))


def merged(title: str, parts: Sequence[tuple[str, Report]], folder: str) -> Report:
    """One report for several named ones, whose paths and commands start at `folder`."""
    findings: list[Finding] = []
    checked: list[str] = []
    skipped: list[Skipped] = []
    for name, part in parts:
        named = [replace(finding, data={**finding.data, "entry": name}) for finding in part.findings]
        findings += [_seen_from_here(finding, folder) for finding in named]
        checked += [f"{name}: {what}" for what in part.checked]
        skipped += [
            replace(skip, what=f"{name}: {skip.what}", command=_run_in(folder, skip.command))
            for skip in part.skipped
        ]
    return Report(
        findings=distinct(findings),
        checked=tuple(dict.fromkeys(checked)),
        skipped=tuple(dict.fromkeys(skipped)),
        reason="; ".join(f"{name}: {part.reason}" for name, part in parts if part.reason) or None,
        tables=(Table(title, (), tuple((outcome(part), name, summary(part)) for name, part in parts)),),
        extra={
            "entries": [
                {"name": name, "verdict": part.verdict, "complete": part.complete} for name, part in parts
            ]
        },
        stopped_early=any(part.stopped_early for _, part in parts),
        has_failed_part=any(part.fail_on == "incomplete" and part.gaps for _, part in parts),
    )


def _seen_from_here(finding: Finding, folder: str) -> Finding:
    if folder == os.curdir:
        return finding
    fixes = [replace(fix, command=_run_in(folder, fix.command)) for fix in finding.fixes]
    path = finding.path
    if path is not None and "://" not in path:
        path = os.path.normpath(os.path.join(folder, path))
    return replace(finding, path=path, fixes=tuple(fixes))


def _run_in(folder: str, line: str | None) -> str | None:
    return f"({command('cd', path_word(folder))} && {line})" if line and folder != os.curdir else line
