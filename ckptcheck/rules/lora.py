"""A LoRA file that was trained on another model."""

from __future__ import annotations

from ckptcheck.records.facts.lora import BaseHasOtherValues, LoraOfOtherBase
from ckptcheck.records.findings import Finding, Fix
from ckptcheck.records.wording import count, evidence, shape_text
from ckptcheck.rules.base import finding, to_finding


@to_finding.register
def _other_base(fact: LoraOfOtherBase) -> Finding:
    was, now = next(pair for pair in zip(*fact.shapes[fact.keys[0]], strict=True) if pair[0] != pair[1])
    subject = fact.dimension or "a layer's width"
    absent = f", which also lacks {count(fact.absent, 'adapted module')}" if fact.absent else ""
    return finding(
        fact,
        f"the LoRA is for another base: {subject} is {was} in it and {now} in {fact.base}{absent}",
        Fix("Use a base of the family that it was trained on, or train a LoRA on this one"),
        data={"checkpoint": was, "target": now, "dimension": fact.dimension},
        evidence=evidence(fact.keys, lambda name: ", needs ".join(map(shape_text, fact.shapes[name]))),
        effect="diffusers would stop with a size mismatch; some loaders log it and leave those layers out",
    )


@to_finding.register
def _other_values(fact: BaseHasOtherValues) -> Finding:
    return finding(
        fact,
        f"the adapter was trained on {fact.trained_on}, and {fact.path} has other values "
        f"in {len(fact.keys)} of {count(fact.compared, 'tensor')}",
        Fix(f"Use {fact.trained_on} as the base, or train the adapter on {fact.path}"),
        effect="PEFT would load it silently, and add changes that were learned for other weights",
    )
