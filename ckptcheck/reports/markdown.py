"""Markdown, for a job summary or a pull request comment.

Text from users' files only ever stands in code spans and code blocks: there no link, tag or mention is live.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ckptcheck.records.wording import count
from ckptcheck.reports import terminal
from ckptcheck.reports.visible import visible

if TYPE_CHECKING:
    from ckptcheck.records.findings import Finding
    from ckptcheck.reports.report import Report

# A comment on GitHub may hold 65536 characters.
MAX_FINDINGS_CHARS = 40_000
MAX_BLOCK_CHARS = 8_000


def render(report: Report) -> str:
    summary = terminal.summary(report)
    parts = [
        f"## ckptcheck: {terminal.outcome(report)}",
        summary if report.reason is None else _span(summary),
    ]
    room = MAX_FINDINGS_CHARS
    for place, finding in enumerate(report.findings):
        parts.append(_finding(finding))
        room -= len(parts[-1])
        if room < 0 and (left := len(report.findings) - place - 1):
            parts.append(f"And {count(left, 'more finding')}; the JSON report has them all.")
            break
    if report.gaps:
        parts += ["Not checked:", _block([visible(terminal.gap_text(gap)) for gap in report.gaps])]
    if tables := [line for table in report.tables for line in terminal.table_lines(table)]:
        parts.append(_block(tables))
    if lines := terminal.closing(report, verbose=True)[:-1]:
        title = f"{len(report.checked)} checked, {len(report.skipped)} skipped"
        parts.append(f"<details><summary>{title}</summary>\n\n{_block(lines)}\n\n</details>")
    return "\n\n".join(parts) + "\n"


def _finding(finding: Finding) -> str:
    headline = f"**{finding.severity}** ({finding.rule}): {_span(finding.message)}"
    lines = terminal.details(finding)
    return f"{headline}\n\n{_block(lines)}" if lines else headline


def _ticks(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def _span(text: str) -> str:
    text = visible(text)[:MAX_BLOCK_CHARS]
    return f"{_ticks(text, 1)} {text} {_ticks(text, 1)}"


def _block(lines: Sequence[str]) -> str:
    text = "\n".join(lines)
    if len(text) > MAX_BLOCK_CHARS:
        text = text[:MAX_BLOCK_CHARS] + "\n(cut short; the text report has the rest)"
    return f"{_ticks(text, 3)}text\n{text}\n{_ticks(text, 3)}"
