"""How a field's ids spread over their range, as rows of text with the limit marked."""

from __future__ import annotations

from ckptcheck.records.dataset import Scanned

BUCKETS = 8
BAR_WIDTH = 30
BAR = "█"


def histogram(scanned: Scanned) -> tuple[tuple[str, ...], ...]:
    """Counts that come from a sample start with `~`. Those outside the limit are always exact."""
    scan, (rows, _) = scanned.whole, scanned.bound.limit
    valid = scan.total - scan.bad.count - scan.ignored
    below = [(f"{scan.least_bad} to -1", scan.negative, "")] if scan.negative else []
    below += [(f"{scanned.bound.ignored} (skipped)", scan.ignored, "")] if scan.ignored else []
    inside = [(_span(0, rows), valid, "")] if rows else []
    if scan.counts is not None and (counted := int(scan.counts.sum())):
        step = -(-rows // BUCKETS)
        inside = [
            (
                _span(low, min(low + step, rows)),
                round(int(scan.counts[low : low + step].sum()) * valid / counted),
                "~" * scan.is_sampled,
            )
            for low in range(0, rows, step)
        ]
    past = scan.bad.count - scan.negative
    above = [(_span(rows, (scan.largest or 0) + 1), past, "")] if past else []
    most = max((number for _, number, _ in below + inside + above), default=0) or 1
    digits = len(f"{most:,}") + scan.is_sampled
    lines = [
        (span, f"{mark}{number:,}".rjust(digits), BAR * -(-number * BAR_WIDTH // most))
        for span, number, mark in below + inside + above
    ]
    lines.insert(len(below + inside), (f"limit {rows}", "-" * digits, "-" * BAR_WIDTH))
    return tuple(lines)


def _span(low: int, end: int) -> str:
    return str(low) if end - low == 1 else f"{low} to {end - 1}"
