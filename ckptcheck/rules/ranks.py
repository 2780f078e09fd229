"""A save that is cut up for other ranks than the new run has."""

from __future__ import annotations

from ckptcheck.records.facts.ranks import OtherSplit
from ckptcheck.records.findings import Finding, Fix
from ckptcheck.rules.base import finding, to_finding


@to_finding.register
def _other_split(fact: OtherSplit) -> Finding:
    changes = (f"{name} was {was} and is now {now}" for name, (was, now) in fact.changes.items())
    saved = (f"{name} back to {was}" for name, (was, _) in fact.changes.items())
    return finding(
        fact,
        f"{fact.path} has one file for each rank, but {', and '.join(changes)}",
        Fix(f"Set {' and '.join(saved)}"),
        Fix(f"Or {fact.conversion}"),
        effect=fact.effect,
    )
