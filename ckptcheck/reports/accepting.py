"""A report's gaps as the `ignore` list that would accept them."""

from __future__ import annotations

from ckptcheck.reports.report import Report
from ckptcheck.reports.terminal import gap_text


def gaps_by_code(report: Report) -> dict[str, list[str]]:
    """Each code, with the words for the gaps that it stands for."""
    codes = sorted({gap.code for gap in report.gaps})
    return {code: [gap_text(gap) for gap in report.gaps if gap.code == code] for code in codes}
