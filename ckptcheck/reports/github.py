"""GitHub Actions workflow commands, which become annotations."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from ckptcheck.reports import terminal
from ckptcheck.reports.visible import visible

if TYPE_CHECKING:
    from ckptcheck.records.findings import Finding
    from ckptcheck.reports.report import Report

_LEVELS = {"error": "error", "warning": "warning", "note": "notice"}


def render(report: Report) -> str:
    lines = [_annotation(finding) for finding in report.findings]
    level = "error" if report.verdict == "fail" and not report.errors else "warning"
    for gap in report.gaps:
        text = "\n".join(map(visible, filter(None, [f"not checked: {terminal.gap_text(gap)}", gap.command])))
        lines.append(f"::{level} title=ckptcheck incomplete ({gap.code})::{_data(text)}")
    if report.reason is not None:
        lines.append(f"::error title=ckptcheck::{_data(visible(report.reason))}")
    # The runner takes `##[name]` for a command wherever it stands in a line.
    return "\n".join([*lines, *terminal.closing(report)]).replace("##[", "##\\x5b") + "\n"


def _annotation(finding: Finding) -> str:
    properties = {"title": f"ckptcheck {finding.rule}"}
    if finding.path:
        properties["file"] = visible(_in_workspace(finding.path))
    if finding.path and finding.line:
        properties["line"] = str(finding.line)
    listed = ",".join(
        f"{name}={_data(value).replace(':', '%3A').replace(',', '%2C')}" for name, value in properties.items()
    )
    text = "\n".join([visible(finding.message), *terminal.details(finding)])
    return f"::{_LEVELS[finding.severity]} {listed}::{_data(text)}"


def _in_workspace(path: str) -> str:
    """An annotation's path starts at the repository, whichever folder the step runs in."""
    root = os.path.join(os.environ.get("GITHUB_WORKSPACE") or os.getcwd(), "")
    whole = os.path.abspath(path)
    return whole[len(root) :].replace(os.sep, "/") if whole.startswith(root) and "://" not in path else path


def _data(text: str) -> str:
    return text.replace("%", "%25").replace("\n", "%0A")
