"""Tensors that loading casts to the model's dtype silently, and at a loss."""

from __future__ import annotations

from dataclasses import replace

from ckptcheck.compare.differences import Recast
from ckptcheck.records.findings import Finding, Fix
from ckptcheck.records.wording import count
from ckptcheck.rules.base import finding, to_finding
from ckptcheck.rules.tensor_words import stored_shapes

_EFFECTS = {
    "packed": "quantized and plain values cannot be copied into each other",
    "imaginary parts": "loading would drop the imaginary parts",
    "fractions": "loading would cut off every fraction, without an error",
    "rounding": "loading rounds them to {}; --values finds any that overflow",
    "scales": "if these are quantized weights, loading takes the integers without their scales",
    "truth": "loading would turn each value into true or false",
    "wrapping": "values that {} cannot hold would wrap around, without an error",
}


@to_finding.register
def _recast(fact: Recast) -> Finding:
    message = (
        f"the checkpoint has {count(len(fact.names), 'tensor')} in {fact.was} "
        f"where {fact.match.model.path} has {fact.now}"
    )
    told = finding(
        fact,
        message,
        data={"checkpoint": fact.was, "target": fact.now},
        effect=_EFFECTS[fact.loss].format(fact.now),
    )
    if fact.severity == "note":
        return told
    fix = Fix(f"Build these tensors as {fact.was}, or convert the checkpoint first")
    return replace(told, evidence=stored_shapes(fact.names, fact.match.old), fixes=(fix,))
