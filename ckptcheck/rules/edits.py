"""The account of a fix, and the offer of one."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from ckptcheck.records.facts import Fact
from ckptcheck.records.facts.edits import (
    Assumed,
    CommandOffer,
    Edited,
    EditRefused,
    FitsByPosition,
    LearnedTensorsLost,
    Loss,
    PlanStep,
    ProofOffer,
)
from ckptcheck.records.findings import Finding, Fix
from ckptcheck.records.wording import command, cost, count, listing
from ckptcheck.rules.base import finding, in_view_of, to_finding

_TITLES = {
    "rename": "Rename the keys in a copy",
    "rows": "Keep the new vocabulary, and fit a copy to it",
    "fit": "Write a copy that fits",
    "convert": "Convert the weights in a copy",
    "part": "Take {} into a copy",
    "grow": "Grow {}, in the model too",
    "reindex": "Keep the checkpoint, and re-encode the data with {}",
}


@to_finding.register
def _edited(fact: Edited) -> Finding:
    return finding(fact, f"{fact.account} ({_cost(fact.losses)})", data={"lossy": bool(fact.losses)})


@to_finding.register
def _refused(fact: EditRefused) -> Finding:
    return finding(fact, fact.account, *([Fix(fact.advice)] if fact.advice else []))


@to_finding.register
def _learned_tensors_lost(fact: LearnedTensorsLost) -> Finding:
    tensors = listing(fact.keys, 2)
    if fact.kind == "weight parts":
        message = f"weight norm, spectral norm or pruning computes a weight from {tensors}, on one side only"
        advice = (
            "Convert the weights in the model that saved them, as remove_weight_norm does, and save again"
        )
    elif fact.kind == "adapter":
        message = f"the checkpoint was saved with its LoRA layers unmerged: {tensors}"
        advice = "Merge them in the model that saved them, with merge_and_unload(), and save again"
    else:
        message = f"the model keeps the layers that learned {tensors}, and has no place for that"
        advice = "If it is meant to be lost, pass " + " ".join(
            command("--allow", glob) for glob in fact.globs
        )
    return finding(
        fact,
        message,
        Fix(advice),
        effect="a copy with renamed or dropped tensors would load, and give other outputs",
    )


@in_view_of.register
def _offer(offer: CommandOffer, fact: Fact, told: Finding) -> Finding:
    title = f"{_TITLES[offer.purpose].format(listing(offer.subjects))} ({_cost(offer.losses)})"
    return replace(told, fixes=(Fix(title, command(*offer.words), bool(offer.losses)), *told.fixes))


@in_view_of.register
def _by_position(_fits: FitsByPosition, fact: Fact, told: Finding) -> Finding:
    advice = (
        "If tokens were only added or removed at the end, run ckptcheck fix with --by-position "
        "(lossy: it proves nothing about the tokens)"
    )
    return replace(told, fixes=(*told.fixes, Fix(advice, lossy=True)))


@in_view_of.register
def _assumed(step: Assumed, fact: Fact, told: Finding) -> Finding:
    data = {**told.data, "conversion": step.kind, "assumptions": list(step.assumptions)}
    effect = "; ".join(f"this assumes that {each}" for each in step.assumptions)
    return replace(told, data=data, effect=effect or None)


@in_view_of.register
def _proof(offer: ProofOffer, fact: Fact, told: Finding) -> Finding:
    title = "Run both models on one input, to prove that"
    if offer.lacks:
        return replace(told, fixes=(Fix(f"{title}: {command(*offer.words)}, with {listing(offer.lacks)}"),))
    return replace(told, fixes=(Fix(title, command(*offer.words)),))


def _cost(losses: Mapping[Loss, int]) -> str:
    return cost(count(number, *loss) for loss, number in losses.items())


@to_finding.register
def _step(fact: PlanStep) -> Finding:
    return finding(fact, fact.account)
