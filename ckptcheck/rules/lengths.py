"""Sequences longer than the model has positions for."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ckptcheck.records.dataset import Scanned
from ckptcheck.records.findings import Finding, Fix
from ckptcheck.records.wording import count
from ckptcheck.rules.id_range import where


def too_long(every: Sequence[Scanned]) -> Iterator[Finding]:
    """Labels that are as long as the inputs, on the same positions, are no second cause."""
    seen = set()
    for scanned in sorted(every, key=lambda scanned: scanned.bound.ignored is not None):
        field, bound, splits = scanned
        scan, limit = scanned.whole, bound.positions
        if limit is None or not scan.too_long.count or (bound.ignored is not None and limit in seen):
            continue
        seen.add(limit)
        stops = any(
            part.too_long.count and not split.startswith(limit.dropped_in) for split, part in splits.items()
        )
        effect = "the run would stop when it reaches one" if stops else "they would be left out of training"
        places = scan.too_long.places
        yield Finding(
            "too-long",
            "error" if stops and limit.is_certain else "warning",
            f"{field.name} has {count(scan.too_long.count, 'sequence')} of up to {scan.longest} tokens; "
            f"{limit.origin} allows {limit.usable}",
            places[0].path,
            data={
                "field": field.name,
                "limit": limit.usable,
                "max": scan.longest,
                "count": scan.too_long.count,
            },
            evidence=tuple((where(place, places[0].path), f"{place.value} tokens") for place in places),
            effect=effect if limit.is_certain else f"unless the code cuts them, {effect}",
            fixes=(
                Fix(f"Cut or remove sequences longer than {limit.usable}, or give the model more positions"),
            ),
        )
