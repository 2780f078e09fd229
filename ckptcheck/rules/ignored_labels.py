"""Rows whose labels are all skipped by the loss, and so teach nothing."""

from __future__ import annotations

from ckptcheck.compare.data.facts import RowsIgnored, Unlabelled
from ckptcheck.formats.datasets.field_names import NO_LABEL
from ckptcheck.records.findings import Finding, Fix
from ckptcheck.records.wording import count, listing
from ckptcheck.rules.base import finding, to_finding
from ckptcheck.rules.data_words import places


@to_finding.register
def _rows_ignored(fact: RowsIgnored) -> Finding:
    scan = fact.scanned.whole
    return finding(
        fact,
        f"{fact.name} has nothing but {fact.scanned.bound.ignored} in "
        f"{scan.all_ignored.count} of {count(scan.rows, 'row')}",
        Fix("Filter them out; if truncation cut the answers off, allow longer sequences"),
        data={"field": fact.name, "count": scan.all_ignored.count},
        evidence=places(scan.all_ignored),
        effect="such a row teaches nothing, and a batch of them has a loss of NaN",
    )


@to_finding.register
def _unlabelled(fact: Unlabelled) -> Finding:
    message = (
        f"{fact.name} is {NO_LABEL} throughout {listing(fact.splits)}, which can serve only for prediction"
    )
    return finding(fact, message, data={"field": fact.name, "count": sum(fact.splits.values())})
