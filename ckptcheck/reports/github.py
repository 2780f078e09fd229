"""GitHub Actions workflow commands, which become annotations."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from ckptcheck.reports import terminal
from ckptcheck.reports.github_paths import from_root, repository_root
from ckptcheck.reports.visible import visible

if TYPE_CHECKING:
    from ckptcheck.records.findings import Finding
    from ckptcheck.reports.report import Report

_LEVELS = {"error": "error", "warning": "warning", "note": "notice"}


def render(report: Report) -> str:
    root = repository_root()
    lines = [_annotation(finding, root) for finding in report.findings]
    level = "error" if report.verdict == "fail" and not report.errors else "warning"
    for gap in report.gaps:
        text = "\n".join(map(visible, filter(None, [f"not checked: {terminal.gap_text(gap)}", gap.command])))
        lines.append(f"::{level} title=ckptcheck incomplete ({gap.code})::{_data(text)}")
    if report.reason is not None:
        lines.append(f"::error title=ckptcheck::{_data(visible(report.reason))}")
    # The runner takes `##[name]` for a command wherever it stands in a line.
    return "\n".join([*lines, *terminal.closing(report)]).replace("##[", "##\\x5b") + "\n"


def _annotation(finding: Finding, root: Path) -> str:
    properties = {"title": f"ckptcheck {finding.rule}"}
    if path := from_root(finding.path, root):
        properties["file"] = visible(path)
        if finding.line:
            properties["line"] = str(finding.line)
    listed = ",".join(
        f"{name}={_data(value).replace(':', '%3A').replace(',', '%2C')}" for name, value in properties.items()
    )
    text = "\n".join([visible(finding.message), *terminal.details(finding)])
    return f"::{_LEVELS[finding.severity]} {listed}::{_data(text)}"


def _data(text: str) -> str:
    return text.replace("%", "%25").replace("\n", "%0A")
