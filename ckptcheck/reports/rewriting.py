"""Reports made from finished reports: several as one, and one with no commands."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from ckptcheck.records.findings import Finding, Fix, Skipped, Table
from ckptcheck.records.wording import command, count, path_word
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
    routine: set[str] = set()
    skipped: list[Skipped] = []
    for name, part in parts:
        named = [replace(finding, data={**finding.data, "entry": name}) for finding in part.findings]
        findings += [_seen_from_here(finding, folder) for finding in named]
        checked += [f"{name}: {what}" for what in part.checked]
        routine |= {f"{name}: {what}" for what in part.routine}
        skipped += [
            replace(skip, what=f"{name}: {skip.what}", command=_run_in(folder, skip.command))
            for skip in part.skipped
        ]
    return Report(
        findings=distinct(findings),
        checked=tuple(dict.fromkeys(checked)),
        routine=frozenset(routine),
        skipped=tuple(dict.fromkeys(skipped)),
        reason="; ".join(f"{name}: {part.reason}" for name, part in parts if part.reason) or None,
        tables=(Table(title, (), tuple((outcome(part), name, _summary(part)) for name, part in parts)),),
        extra={"entries": [_entry(name, part) for name, part in parts]},
        stopped_early=any(part.stopped_early for _, part in parts),
        has_failed_part=any(part.fail_on == "incomplete" and part.gaps for _, part in parts),
    )


def _entry(name: str, part: Report) -> dict[str, Any]:
    entry = {"name": name, "verdict": part.verdict, "complete": part.complete}
    return {**entry, "locked": part.extra["locked"]} if part.extra.get("locked") else entry


def _summary(part: Report) -> str:
    locked = part.extra.get("locked")
    return summary(part) + (f" ({count(len(locked), 'file')} from the lock)" if locked else "")


def with_files_elsewhere(report: Report) -> Report:
    """A command that writes a copy needs the real files, which a clone lacks."""

    def placed(fix: Fix) -> Fix:
        return replace(fix, title=f"{fix.title} (where the files are)") if fix.command else fix

    return replace(
        report, findings=tuple(replace(f, fixes=tuple(map(placed, f.fixes))) for f in report.findings)
    )


def reworded(value: Any, change: Callable[[str], str]) -> Any:
    """A report, or a part of one, with all of its text changed."""
    if isinstance(value, str):
        return change(value)
    if isinstance(value, Report | Finding | Fix | Skipped):
        return replace(value, **{name: reworded(part, change) for name, part in vars(value).items()})
    if isinstance(value, dict):
        return {key: reworded(part, change) for key, part in value.items()}
    if type(value) in (tuple, list, frozenset):
        return type(value)(reworded(part, change) for part in value)
    return value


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
