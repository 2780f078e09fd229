"""Tensors of the checkpoint for which the model has no place."""

from __future__ import annotations

from ckptcheck.compare.differences import LeftOver
from ckptcheck.records.findings import Finding
from ckptcheck.rules.base import finding, to_finding
from ckptcheck.rules.tensor_words import allow_advice, as_allowed, described, stored_shapes


@to_finding.register
def _left_over(fact: LeftOver) -> Finding:
    match, loader = fact.match, fact.match.model.loader
    if fact.excused_by == "allow":
        return as_allowed(fact, match.old, "has no place in the model")
    tensors = described(fact.names, match.old)
    if fact.excused_by == "loader":
        return finding(fact, f"{loader.name} drops {tensors}, which the model does not use")
    effect = f"{loader.name} would drop them and carry on"
    if loader.stops_on_unexpected:
        effect = "loading would stop with unexpected keys; with strict=False what they learned is lost"
    return finding(
        fact,
        f"the checkpoint has {tensors}, for which {match.model.path} has no place",
        allow_advice(fact.names, match.old, "be left behind"),
        evidence=stored_shapes(fact.names, match.old),
        effect=effect,
    )
