"""Reports made from finished reports: several as one, and one with no commands."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from ckptcheck.records.findings import Finding, Skipped, Table
from ckptcheck.records.wording import command, path_word
from ckptcheck.reports.report import Report, distinct, judged
from ckptcheck.reports.terminal import summary

if TYPE_CHECKING:
    from collections.abc import Collection

    from ckptcheck.records.options import FailOn


def without_commands(report: Report) -> Report:
    """No command can name an object in memory, so fixes are only advice."""
    findings = (
        replace(finding, fixes=tuple(replace(fix, command=None) for fix in finding.fixes))
        for finding in report.findings
    )
    return replace(report, findings=tuple(findings))


def as_part(report: Report, ignore: Collection[str], fail_on: FailOn) -> Report:
    """Judged on its own terms, in a way that still holds once it is merged with others."""
    if report.not_found or any(
        f.rule == "missing-file" and f.message == report.reason for f in report.findings
    ):
        # A listed file that has gone is an answer. Only on the command line is it a slip of the user's.
        checked = (*report.checked, "that its files exist")
        report = replace(report, reason=None, checked=checked, stopped_early=True)
    report = judged(report, ignore, "error")
    if fail_on == "warning":
        raised = [replace(f, severity="error") if f.severity == "warning" else f for f in report.findings]
        return replace(report, findings=tuple(raised))
    return report


def merged(title: str, parts: Sequence[tuple[str, Report]], folder: str) -> Report:
    """One report for several named ones, whose paths and commands start at `folder`."""
    findings: list[Finding] = []
    checked: list[str] = []
    skipped: list[Skipped] = []
    for name, part in parts:
        named = [replace(finding, data={**finding.data, "entry": name}) for finding in part.findings]
        findings += [_seen_from_here(finding, folder) for finding in named]
        checked += [f"{name}: {what}" for what in part.checked]
        skipped += [replace(skip, what=f"{name}: {skip.what}") for skip in part.skipped]
    return Report(
        findings=distinct(findings),
        checked=tuple(dict.fromkeys(checked)),
        skipped=tuple(dict.fromkeys(skipped)),
        reason="; ".join(f"{name}: {part.reason}" for name, part in parts if part.reason) or None,
        tables=(Table(title, (), tuple((part.verdict, name, summary(part)) for name, part in parts)),),
        extra={"entries": [{"name": name, "verdict": part.verdict} for name, part in parts]},
        stopped_early=any(part.stopped_early for _, part in parts),
    )


def _seen_from_here(finding: Finding, folder: str) -> Finding:
    if folder == os.curdir:
        return finding
    enter = command("cd", path_word(folder))
    fixes = [
        replace(fix, command=f"({enter} && {fix.command})") if fix.command else fix for fix in finding.fixes
    ]
    path = finding.path
    if path is not None and "://" not in path:
        path = os.path.normpath(os.path.join(folder, path))
    return replace(finding, path=path, fixes=tuple(fixes))
