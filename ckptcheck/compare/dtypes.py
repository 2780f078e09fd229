"""Loading casts each tensor to the model's dtype silently. Say where that loses something."""

from __future__ import annotations

from collections.abc import Iterator

from ckptcheck.compare.differences import CastLoss, Recast
from ckptcheck.compare.matching import Match
from ckptcheck.records.checkpoint import ITEM_BYTES
from ckptcheck.records.facts import Fact, Severity


def dtype_differences(match: Match) -> Iterator[Fact]:
    groups: dict[tuple[str, str], list[str]] = {}
    for name, other in match.pairs.items():
        old, new = match.old[name], match.new[other]
        # A counter keeps its value in any dtype.
        if old.dtype != new.dtype and new.dtype and old.shape and not match.allows(name):
            groups.setdefault((old.dtype, new.dtype), []).append(name)
    for (was, now), names in groups.items():
        if verdict := _judge(was, now):
            severity, loss = verdict
            yield Recast(
                match.checkpoint.path, match, names, was, now, loss, keys=tuple(names), severity=severity
            )


def _kind(dtype: str) -> str:
    kinds = {
        "float": "float",
        "bfloat": "float",
        "int": "int",
        "uint": "int",
        "bool": "int",
        "complex": "complex",
    }
    return next((kind for start, kind in kinds.items() if dtype.startswith(start)), "packed")


def _judge(was: str, now: str) -> tuple[Severity, CastLoss] | None:
    old, new = _kind(was), _kind(now)
    widens = ITEM_BYTES.get(now, 0) > ITEM_BYTES.get(was, 0)
    if "packed" in (old, new):
        return "error", "packed"
    if old == "complex" and new != "complex":
        return "error", "imaginary parts"
    if old != "int" and new == "int":
        return "error", "fractions"
    if old != "int":
        return None if widens else ("note", "rounding")
    keeps_sign = was.startswith("u") or not now.startswith("u")
    if was == "bool" or (new == "int" and widens and keeps_sign):
        return None
    if new != "int":
        return "warning", "scales"
    if now == "bool":
        return "note" if was == "uint8" else "error", "truth"
    return "error", "wrapping"
