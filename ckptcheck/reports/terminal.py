"""The report for people. Lines are never wrapped, so paths and commands can be copied."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any
from unicodedata import east_asian_width

from ckptcheck.records.findings import Fix
from ckptcheck.records.wording import count, listing
from ckptcheck.reports.visible import visible

if TYPE_CHECKING:
    from ckptcheck.records.findings import Finding, Skipped, Table
    from ckptcheck.reports.report import Report

MAX_SHOWN_CHECKS = 3
MAX_SHOWN_GAPS = 5

Paint = Callable[[str, str], str]

_STYLES: dict[str, dict[str, Any]] = {
    "error": {"fg": "red", "bold": True},
    "warning": {"fg": "yellow", "bold": True},
    "note": {"fg": "cyan", "bold": True},
    "fail": {"fg": "red", "bold": True},
    "unknown": {"fg": "yellow", "bold": True},
    "pass": {"fg": "green", "bold": True},
    "strong": {"bold": True},
    "faint": {"dim": True},
    "fix": {"fg": "green"},
}


def render(report: Report, colour: bool = False, verbose: bool = False) -> str:
    paint = _coloured if colour else _plain
    blocks = [_table(table, paint) for table in report.tables]
    offered: set[Fix] = set()
    for finding in report.findings:
        # Two findings that one command fixes need not spell it out twice.
        is_repeat = any(fix.command for fix in finding.fixes) and offered.issuperset(finding.fixes)
        offered.update(finding.fixes)
        blocks.append(_finding(replace(finding, fixes=(Fix("As above"),)) if is_repeat else finding, paint))
    blocks.append(_closing(report, paint, verbose))
    return "\n\n".join("\n".join(block) for block in blocks) + "\n"


def outcome(report: Report) -> str:
    """The verdict as people read it: a pass is earned only by a complete answer."""
    return "incomplete" if report.verdict == "pass" and not report.complete else report.verdict


def gap_text(gap: Skipped) -> str:
    return f"{gap.what} ({gap.why})"


def summary(report: Report) -> str:
    """What follows the verdict: the reason that there is none, or the findings counted."""
    if report.reason is not None:
        return report.reason
    numbers = Counter(finding.severity for finding in report.findings)
    parts = [count(number, severity) for severity, number in numbers.items()]
    return ", ".join(parts if report.errors else ["no errors", *parts])


def details(finding: Finding) -> list[str]:
    """The lines below a finding's headline, for the formats that quote them."""
    return [line[2:] for line in _finding(replace(finding, picture=()), _plain)][1:]


def closing(report: Report, verbose: bool = False) -> list[str]:
    """What was checked and skipped, and then the verdict."""
    return list(_closing(report, _plain, verbose))


def table_lines(table: Table) -> list[str]:
    return list(_table(table, _plain))


def _plain(text: str, _style: str) -> str:
    return visible(text)


def _coloured(text: str, style: str) -> str:
    # The Python API prints no colour, and need not import click.
    import click

    return click.style(visible(text), **_STYLES[style])


def _table(table: Table, paint: Paint) -> Iterator[str]:
    yield paint(table.title, "strong")
    lines = _aligned([table.header, *table.rows] if table.header else table.rows)
    for number, line in enumerate(lines):
        yield "  " + (paint(line, "faint") if table.header and number == 0 else line)


def _finding(finding: Finding, paint: Paint) -> Iterator[str]:
    label = paint(f"{finding.severity}[{finding.rule}]", finding.severity)
    yield f"{label}: {paint(finding.message, 'strong')}"
    if place := _place(finding):
        yield "  " + visible(place)
    if finding.excerpt:
        text, start, end = finding.excerpt
        text = text.replace("\t", " ")
        marks = "^" * max(1, _width(visible(text[start:end])))
        yield "    " + visible(text)
        yield "    " + " " * _width(visible(text[:start])) + paint(marks, finding.severity)
    for line in _aligned(finding.evidence):
        yield "    " + line
    if finding.picture:
        yield from ["", *("    " + line for line in _aligned(finding.picture)), ""]
    if finding.effect:
        yield "  " + visible(finding.effect)
    for fix in finding.fixes:
        yield f"  {paint('fix', 'fix')}: {visible(fix.title)}"
        if fix.command:
            yield "    " + paint(fix.command, "strong")


def _place(finding: Finding) -> str | None:
    """None where the headline or the first row of evidence says as much."""
    if not finding.path:
        return None
    if not finding.line:
        return finding.path if finding.evidence or finding.path not in finding.message else None
    place = f"{finding.path}:{finding.line}"
    is_repeated = bool(finding.evidence) and finding.evidence[0][0] == place
    return None if is_repeated and not finding.excerpt else place


def _closing(report: Report, paint: Paint, verbose: bool) -> Iterator[str]:
    for what in report.checked if verbose else _compared(report):
        yield f"{paint('checked', 'faint')}: {visible(what)}"
    for skip in report.skipped if verbose else ():
        if not skip.matters:
            yield f"{paint('skipped', 'faint')}: {visible(gap_text(skip))}"
    gaps = report.gaps
    shown = gaps if verbose or len(gaps) <= MAX_SHOWN_GAPS + 1 else gaps[:MAX_SHOWN_GAPS]
    for gap in shown:
        yield f"{paint(f'not checked[{gap.code}]', 'warning')}: {visible(gap_text(gap))}"
        if gap.command:
            yield "  " + paint(gap.command, "strong")
    if len(shown) < len(gaps):
        yield f"and {len(gaps) - len(shown)} more gaps, which --verbose lists"
    yield (
        f"{paint(outcome(report), 'unknown' if outcome(report) == 'incomplete' else report.verdict)}: "
        f"{visible(_last_words(report))}"
    )


def _compared(report: Report) -> list[str]:
    """One line, or none."""
    compared = [what for what in report.checked if what not in report.routine] or report.checked
    rest = len(compared) - MAX_SHOWN_CHECKS
    parts = [*compared[:MAX_SHOWN_CHECKS], f"{rest} more, which --verbose lists"] if rest > 1 else compared
    return ["; ".join(parts)] if parts else []


def _last_words(report: Report) -> str:
    words = summary(report)
    if report.reason:
        return words
    if report.gaps and not report.errors:
        return f"{words}; not checked: {listing((gap.what for gap in report.gaps), 1)}"
    alarms = report.errors + report.warnings
    return f"{words}; for more, run ckptcheck explain {alarms[0].rule}" if alarms else words


def _aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    cells = [[visible(cell) for cell in row] for row in rows]
    widths: Counter[int] = Counter()
    for row in cells:
        # A row's last cell sets no width, so one long line does not push a column aside.
        while row and not row[-1]:
            row.pop()
        for column, cell in enumerate(row[:-1]):
            widths[column] = max(widths[column], _width(cell))
    return [
        "  ".join(cell + " " * (widths[column] - _width(cell)) for column, cell in enumerate(row)).rstrip()
        for row in cells
    ]


def _width(text: str) -> int:
    return len(text) if text.isascii() else sum(1 + (east_asian_width(c) in "WF") for c in text)
