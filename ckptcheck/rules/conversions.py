"""Layers that both sides have, and store in different ways."""

from __future__ import annotations

from dataclasses import replace

from ckptcheck.compare.differences import Converted, ConvertedSize
from ckptcheck.conversions.base import Weight
from ckptcheck.records.findings import Finding, Fix
from ckptcheck.records.wording import count, evidence, listing, shape_text
from ckptcheck.rules.base import finding, to_finding


@to_finding.register
def _converted(fact: Converted) -> Finding:
    transfers = {transfer.old.name: transfer for transfer in fact.transfers}
    differences = listing(dict.fromkeys(each.difference for each in fact.conversions))
    assumptions = [*filter(None, dict.fromkeys(each.assumption for each in fact.conversions))]

    def remark(name: str) -> str:
        old, new, _ = transfers[name]
        if transfers[name].regroups:
            return f"-> {_names(new)}"
        return f"{shape_text(old.shape)}, needs {shape_text(new.shape)}"

    data: dict[str, object] = {"conversion": fact.kind, "assumptions": assumptions}
    if renamed := {name: fact.match.renamed[name] for name in fact.names if name in fact.match.renamed}:
        data["mapping"] = renamed
    advice = "Build these layers as the checkpoint's model did"
    if fact.kind == "merge":
        advice = "Without the run's adapter_config.json beside it, give ckptcheck fix the --lora-scale"
    return finding(
        fact,
        f"the checkpoint has {differences}, in {count(len(transfers), 'tensor')}",
        Fix(advice),
        data=data,
        evidence=evidence(list(transfers), remark),
        effect="; ".join([_effect(fact), *(f"converting assumes that {each}" for each in assumptions)]),
    )


@to_finding.register
def _converted_size(fact: ConvertedSize) -> Finding:
    told = _converted(fact)
    return replace(
        told,
        data={"checkpoint": fact.was, "target": fact.now, "dimension": fact.dimension, **told.data},
        fixes=(Fix(f"Set {fact.dimension or 'that size'} back to {fact.was}"),),
    )


def _names(weight: Weight) -> str:
    """The first in full, and the others from the part at which they differ from it."""
    first, *others = (name.split(".") for name in weight.stored())
    shared = 0
    while others and all(name[: shared + 1] == first[: shared + 1] for name in others):
        shared += 1
    return listing([".".join(first), *(".".join(name[shared:]) for name in others)])


def _effect(fact: Converted) -> str:
    if fact.rule == "shape-mismatch":
        return "loading would stop with a size mismatch"
    if fact.match.model.loader.stops_on_missing:
        return "loading would stop with missing and unexpected keys"
    return "these would silently keep their random start"
