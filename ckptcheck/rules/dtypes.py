"""Loading casts each tensor to the model's dtype without a word. Say where that loses something."""

from __future__ import annotations

from collections.abc import Iterator

from ckptcheck.records.checkpoint import ITEM_BYTES, Checkpoint
from ckptcheck.records.facts import Severity
from ckptcheck.records.findings import Finding, Fix
from ckptcheck.records.target import Target
from ckptcheck.records.wording import count, evidence, shape_text
from ckptcheck.rules.matching import Match


def dtype_mismatches(checkpoint: Checkpoint, target: Target, match: Match) -> Iterator[Finding]:
    groups: dict[tuple[str, str, tuple[Severity, str]], list[str]] = {}
    for name, other in match.pairs.items():
        old, new = match.old[name], match.new[other]
        if old.dtype != new.dtype and new.dtype and not match.allows(name):
            # A counter keeps its value in any dtype.
            verdict = _judge(old.dtype, new.dtype) if old.shape else None
            if verdict:
                groups.setdefault((old.dtype, new.dtype, verdict), []).append(name)
    for (was, now, (severity, effect)), names in groups.items():
        is_note = severity == "note"
        yield Finding(
            "dtype-mismatch",
            severity,
            f"the checkpoint has {count(len(names), 'tensor')} in {was} where {target.path} has {now}",
            checkpoint.path,
            keys=tuple(names),
            data={"checkpoint": was, "target": now},
            evidence=() if is_note else evidence(names, lambda name: shape_text(match.old[name].shape)),
            effect=effect,
            fixes=() if is_note else (Fix(f"Build these tensors as {was}, or convert the checkpoint first"),),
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


def _judge(was: str, now: str) -> tuple[Severity, str] | None:
    kinds = _kind(was), _kind(now)
    widens = ITEM_BYTES.get(now, 0) > ITEM_BYTES.get(was, 0)
    if "packed" in kinds:
        return "error", "quantized and plain values cannot be copied into each other"
    if kinds[0] == "complex" and kinds[1] != "complex":
        return "error", "loading would drop the imaginary parts"
    if kinds[0] != "int":
        if kinds[1] == "int":
            return "error", "loading would cut off every fraction, without an error"
        return None if widens else ("note", f"loading rounds them to {now}; --values finds any that overflow")
    if was == "bool" or (kinds[1] == "int" and widens and (was[0] == "u" or now[0] != "u")):
        return None
    if kinds[1] != "int":
        return "warning", "if these are quantized weights, loading takes the integers without their scales"
    if now == "bool":
        return (
            ("note", "loading turns each value into true or false")
            if was == "uint8"
            else ("error", "loading would turn each value into true or false")
        )
    return "error", f"values that {now} cannot hold would wrap around, without an error"
