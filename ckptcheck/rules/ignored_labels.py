"""Rows whose labels are all skipped by the loss, and so teach nothing."""

from __future__ import annotations

from collections.abc import Iterator

from ckptcheck.records.dataset import Scanned
from ckptcheck.records.facts import Severity
from ckptcheck.records.findings import Finding, Fix
from ckptcheck.records.wording import count
from ckptcheck.rules.id_range import where

MAX_IDLE_SHARE = 0.5


def ignored_labels(scanned: Scanned) -> Iterator[Finding]:
    field, bound, splits = scanned
    scan = scanned.whole
    if not scan.all_ignored.count:
        return
    trained = [part for split, part in splits.items() if part.total and split[:5] in ("", "train")]
    severity: Severity = "note"
    if trained and all(part.ignored == part.total for part in trained):
        severity = "error"
    elif any(part.all_ignored.count > MAX_IDLE_SHARE * part.rows for part in trained):
        severity = "warning"
    places = scan.all_ignored.places
    yield Finding(
        "ignored-labels",
        severity,
        f"{field.name} has nothing but {bound.ignored} "
        f"in {scan.all_ignored.count} of {count(scan.rows, 'row')}",
        places[0].path,
        data={"field": field.name, "count": scan.all_ignored.count},
        evidence=tuple((where(place, places[0].path), "") for place in places),
        effect="such a row teaches nothing, and a batch of them has a loss of NaN",
        fixes=(Fix("Filter them out; if truncation cut the answers off, allow longer sequences"),),
    )
