"""Sequences longer than the model has positions for."""

from __future__ import annotations

from ckptcheck.compare.data.facts import LongSequences
from ckptcheck.records.findings import Finding, Fix
from ckptcheck.records.wording import count
from ckptcheck.rules.base import finding, to_finding
from ckptcheck.rules.data_words import where


@to_finding.register
def _long(fact: LongSequences) -> Finding:
    scan, limit = fact.scan, fact.limit
    effect = "the run would stop when it reaches one" if fact.stops else "they would be left out of training"
    first = scan.too_long.places
    return finding(
        fact,
        f"{fact.name} has {count(scan.too_long.count, 'sequence')} of up to {scan.longest} tokens; "
        f"{limit.origin} allows {limit.usable}",
        Fix(f"Cut or remove sequences longer than {limit.usable}, or give the model more positions"),
        data={"field": fact.name, "limit": limit.usable, "max": scan.longest, "count": scan.too_long.count},
        evidence=tuple((where(place, first[0].path), f"{place.value} tokens") for place in first),
        effect=effect if limit.is_certain else f"unless the code cuts them, {effect}",
    )
