"""What a command may learn from a finished report, besides its verdict."""

from __future__ import annotations

from ckptcheck.reports.report import Report
from ckptcheck.reports.terminal import gap_text


def is_quiet(report: Report) -> bool:
    return not (report.errors or report.warnings)


def have_same_alarms(real: Report, locked: Report) -> bool:
    """An answer from a lock may lack an alarm only if it says that it is incomplete."""
    ours, theirs = (
        sorted((f.rule, f.severity) for f in report.errors + report.warnings) for report in (real, locked)
    )
    is_honest = len(locked.gaps) > len(real.gaps) and all(alarm in ours for alarm in theirs)
    return (ours == theirs or is_honest) and (locked.reason is None or real.reason is not None)


def gaps_by_code(report: Report) -> dict[str, list[str]]:
    """Each code that `ignore` would need, with the words for the gaps that it stands for."""
    codes = sorted({gap.code for gap in report.gaps})
    return {code: [gap_text(gap) for gap in report.gaps if gap.code == code] for code in codes}
