"""Tensors that the model needs, and that would not be loaded."""

from __future__ import annotations

from ckptcheck.compare.differences import Absent, IdleGlob
from ckptcheck.records.facts.loading import ExtraStateAbsent, IncompleteParts, NotConvertedOnResume
from ckptcheck.records.findings import Finding, Fix
from ckptcheck.records.wording import count, evidence, listing
from ckptcheck.rules.base import finding, to_finding
from ckptcheck.rules.tensor_words import allow_advice, as_allowed, described, stored_shapes


@to_finding.register
def _absent(fact: Absent) -> Finding:
    match, loader = fact.match, fact.match.model.loader
    if fact.excused_by == "allow":
        return as_allowed(fact, match.new, "is absent from the checkpoint")
    lacks = f"the checkpoint lacks {described(fact.names, match.new)}"
    if fact.excused_by == "loader":
        return finding(fact, f"{lacks}, which loading fills in")
    if fact.are_new_modules:
        message = f"{lacks}, which are new modules of {match.model.path}"
        if fact.severity == "note":
            return finding(fact, message, effect="they start untrained, on top of the saved weights")
        effect = "that is right if the script trains them; it stopped before that could be seen"
        return finding(fact, message, allow_advice(fact.names, match.new, "start untrained"), effect=effect)
    effect = f"{loader.name} would leave them random and carry on"
    if fact.is_new_head:
        effect = f"{loader.name} starts this head untrained: right for fine-tuning, wrong for inference"
    if loader.stops_on_missing:
        effect = "loading would stop with missing keys; with strict=False they keep their random start"
    return finding(
        fact,
        f"{lacks}, which {match.model.path} needs",
        allow_advice(fact.names, match.new, "start untrained"),
        evidence=stored_shapes(fact.names, match.new),
        effect=effect,
    )


@to_finding.register
def _idle_glob(fact: IdleGlob) -> Finding:
    return finding(fact, f"--allow '{fact.glob}' matches no tensor on either side")


@to_finding.register
def _incomplete_parts(fact: IncompleteParts) -> Finding:
    return finding(
        fact,
        f"the checkpoint's parts of {listing(fact.parts, 1)} are incomplete or of unequal shapes",
        Fix("Save or download the checkpoint again"),
        evidence=evidence(fact.keys, lambda name: f"from {count(fact.parts[name], 'stored tensor')}"),
        effect=f"{fact.loader} would stop when it joins them",
    )


@to_finding.register
def _extra_state(fact: ExtraStateAbsent) -> Finding:
    message = f"the checkpoint lacks {listing(fact.keys)}, which the model keeps beside its tensors"
    return finding(fact, message, Fix(f"If the model is meant to keep its own, pass allow={list(fact.keys)}"))


@to_finding.register
def _not_converted(fact: NotConvertedOnResume) -> Finding:
    return finding(
        fact,
        f"{fact.trainer}'s resume would not restore {count(len(fact.mapping), 'tensor')} "
        f"that only {fact.loader} converts",
        Fix(fact.advice),
        data={"mapping": fact.mapping},
        evidence=evidence(list(fact.mapping), lambda name: f"-> {fact.mapping[name]}"),
        effect="they would keep the values that the model was built with, and training would carry on",
    )
