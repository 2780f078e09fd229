"""Run every check that a config lists, and give one report."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from ckptcheck.commands.answer import answer
from ckptcheck.commands.gate import entries as gate_commands
from ckptcheck.commands.gate.config import Entry, find_config, read_entries
from ckptcheck.records.errors import CannotCheck
from ckptcheck.records.findings import Finding, Table
from ckptcheck.records.log import Log
from ckptcheck.records.wording import command, count, path_word
from ckptcheck.reports.report import Report, judged
from ckptcheck.reports.terminal import summary


def check(config: str | None = None) -> Report:
    """The entries run in the config's folder, so this changes the working folder until it returns."""
    return answer(lambda log: _run_all(config or find_config(), log))


def run_entry(entry: Entry) -> Report:
    report = gate_commands.run(entry.command, entry.settings)
    if any(f.rule == "missing-file" and f.message == report.reason for f in report.findings):
        # A listed file that has gone is an answer. Only on the command line is it a slip of the user's.
        checked = (*report.checked, "that its files exist")
        report = replace(report, reason=None, checked=checked, stopped_early=True)
    report = judged(report, entry.settings.get("ignore", ()), "error")
    if entry.settings.get("fail_on") == "warning":
        raised = [replace(f, severity="error") if f.severity == "warning" else f for f in report.findings]
        return replace(report, findings=tuple(raised))
    return report


def _run_all(config: str, log: Log) -> None:
    entries, folder = read_entries(config), os.path.normpath(os.path.dirname(config))
    with _working_in(folder):
        results = [(entry.name, run_entry(entry)) for entry in entries]
    for name, report in results:
        log.add(*(_seen_from_here(finding, name, folder) for finding in report.findings))
        log.stopped_early |= report.stopped_early
        for what in report.checked:
            log.check(f"{name}: {what}")
        for skip in report.skipped:
            log.skip(f"{name}: {skip.what}", skip.why)
    title = f"{count(len(entries), 'entry', 'entries')} of {config}"
    title += "" if folder == os.curdir else f", with paths from {folder}"
    log.tables.append(
        Table(title, (), tuple((report.verdict, name, summary(report)) for name, report in results))
    )
    log.extra["entries"] = [{"name": name, "verdict": report.verdict} for name, report in results]
    if reasons := [f"{name}: {report.reason}" for name, report in results if report.reason]:
        raise CannotCheck("; ".join(reasons))


@contextmanager
def _working_in(folder: str) -> Iterator[None]:
    """Checkpoints hold relative paths of their own, so joining the config's paths would not be enough."""
    outer = os.getcwd()
    os.chdir(folder)
    try:
        yield
    finally:
        os.chdir(outer)


def _seen_from_here(finding: Finding, entry: str, folder: str) -> Finding:
    finding = replace(finding, data={**finding.data, "entry": entry})
    if folder == os.curdir:
        return finding
    enter = command("cd", path_word(folder))
    fixes = [
        replace(fix, command=f"({enter} && {fix.command})") if fix.command else fix for fix in finding.fixes
    ]
    is_local = finding.path is not None and "://" not in finding.path
    path = os.path.normpath(os.path.join(folder, finding.path or "")) if is_local else finding.path
    return replace(finding, path=path, fixes=tuple(fixes))
