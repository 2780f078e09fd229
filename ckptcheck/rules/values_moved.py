"""Which tensors of two checkpoints are equal, and how far the others moved."""

from __future__ import annotations

from typing import Any

from ckptcheck.compare.values import ValuesCompared
from ckptcheck.records.findings import Finding
from ckptcheck.records.values import Distance
from ckptcheck.records.wording import evidence
from ckptcheck.rules.base import finding, to_finding


@to_finding.register
def _compared(fact: ValuesCompared) -> Finding:
    names, found = fact.keys, fact.distances
    subject = f"{len(names)} of {len(found)} tensors"
    if len(names) == len(found):
        subject = f"all {len(found)} tensors" if len(found) > 1 else "1 tensor"
    rows = evidence(names, lambda name: _how_far(found[name]))
    data: dict[str, Any] = {"state": fact.state}
    if fact.state == "equal":
        ending = f"kept the same values in {fact.other}"
        rows = () if len(names) == len(found) else rows
    elif fact.state == "rounded":
        ending = f"changed in {fact.other} only by rounding to another dtype"
    else:
        known = [far for name in names if (far := found[name].relative) is not None]
        typical = f", by {_percent(known[len(known) // 2])} at the median" if known else ""
        ending = f"moved in {fact.other}{typical}"
        data["relative"] = {name: found[name].relative for name in names}
        data["largest"] = {name: found[name].largest for name in names}
    return finding(fact, f"{subject} {ending}", data=data, evidence=rows)


def _how_far(distance: Distance) -> str:
    if distance.equal:
        return "equal"
    if distance.relative is None:
        return "differs, in values that are packed or not finite"
    return f"{_percent(distance.relative)} of its norm; one value by {distance.largest:.3g}"


def _percent(share: float) -> str:
    return f"{100 * share:.3g}%"
