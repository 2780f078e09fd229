"""A report for those who passed arguments to a function, and not flags to a command."""

from __future__ import annotations

import re
import shlex
from dataclasses import replace

from ckptcheck.records.findings import Finding
from ckptcheck.reports.report import Report
from ckptcheck.reports.rewriting import without_commands

_ALLOW_FLAGS = re.compile(r"(?<=pass )--allow (?!GLOB$).*")


def in_python_terms(report: Report) -> Report:
    skipped = tuple(replace(skip, why=_in_python(skip.why)) for skip in report.skipped)
    return without_commands(replace(report, findings=tuple(map(_reworded, report.findings)), skipped=skipped))


def _reworded(finding: Finding) -> Finding:
    if finding.severity == "note" and finding.rule != "renamed-keys":
        return replace(finding, message=finding.message.replace("--allow", "allow"), effect=None)
    return replace(finding, fixes=tuple(replace(fix, title=_in_python(fix.title)) for fix in finding.fixes))


def _in_python(advice: str) -> str:
    listed = _ALLOW_FLAGS.sub(lambda flags: f"allow={shlex.split(flags[0])[1::2]}", advice)
    return (
        listed.replace("--allow GLOB", "allow=GLOB")
        .replace("--allow", "name in allow=")
        .replace("--key", "key=")
    )
