"""Sequences longer than the model has positions for."""

from __future__ import annotations

from collections.abc import Iterator

from ckptcheck.records.dataset import Field
from ckptcheck.records.findings import Finding, Fix
from ckptcheck.records.vocabulary import PositionLimit
from ckptcheck.records.wording import count


def too_long(field: Field, limit: PositionLimit) -> Iterator[Finding]:
    rows = []
    total, longest, stops = 0, 0, False
    for shard in field.shards:
        lengths = shard.lengths() if shard.lengths else None
        if lengths is None or not len(lengths) or lengths.max() <= limit.usable:
            continue
        over = lengths > limit.usable
        total += int(over.sum())
        longest = max(longest, int(lengths.max()))
        stops |= not shard.split.startswith(limit.dropped_in)
        rows.append((shard.path, f"{int(over.sum())} of {len(lengths)}, first at row {int(over.argmax())}"))
    if not rows:
        return
    yield Finding(
        "too-long",
        "error" if stops else "warning",
        f"{field.name} has {count(total, 'sequence')} of up to {longest} tokens; "
        f"{limit.origin} allows {limit.usable}",
        data={"field": field.name, "limit": limit.usable, "max": longest, "count": total},
        evidence=tuple(rows[:4]),
        effect="the run would stop when it reaches one" if stops else "they would be left out of training",
        fixes=(
            Fix(f"Cut or remove the sequences longer than {limit.usable}, or give the model more positions"),
        ),
    )
