"""A checkpoint of which no tensor has a place in the model."""

from __future__ import annotations

from ckptcheck.compare.differences import NothingLoads
from ckptcheck.records.facts.loading import NoTargetModules, NoWeights
from ckptcheck.records.findings import Finding, Fix
from ckptcheck.records.wording import count, listing
from ckptcheck.rules.base import finding, to_finding


@to_finding.register
def _nothing_loads(fact: NothingLoads) -> Finding:
    match, rows = fact.match, []
    if not match.old and "adapter_config" in match.checkpoint.companions:
        return finding(
            fact,
            f"the adapter {fact.path} was saved empty",
            Fix("Take the adapter from one of the run's checkpoint folders, if those hold its weights"),
            Fix("Save with model.save_pretrained(), and do not filter model.state_dict before it"),
            effect="loading would restore nothing, and the base would run unchanged",
        )
    message = f"{fact.path} holds no weights"
    if match.old:
        message = (
            f"none of the checkpoint's {count(len(match.old), 'tensor')} has a place in {match.model.path}"
        )
        rows = [("the checkpoint has", listing(match.old)), ("the model needs", listing(match.new))]
    advice = "Use this model's own checkpoint"
    if others := listing(match.checkpoint.other_keys):
        advice = f"Pick another set of weights with --key: {others}"
    if fact.sub_models:
        message = (
            f"the checkpoint holds {len(fact.sub_models)} models that fit {match.model.path}, "
            f"each under its own name: {listing(fact.sub_models, 4)}"
        )
        advice, rows = "Or pick one's tensors, and take its name off them, before loading", []
    effect = "every weight would keep its random start"
    if match.model.loader.stops_on_missing:
        effect = f"loading would stop; with strict=False {effect}"
    return finding(fact, message, Fix(advice), evidence=tuple(rows), effect=effect)


@to_finding.register
def _no_weights(fact: NoWeights) -> Finding:
    return finding(fact, f"{fact.path} holds no weights")


@to_finding.register
def _no_target_modules(fact: NoTargetModules) -> Finding:
    wanted = fact.wanted if isinstance(fact.wanted, str) else listing(sorted(fact.wanted), 6)
    return finding(
        fact,
        f"{fact.base} has none of the modules that the adapter is for: {wanted}",
        Fix("Use the base that it was trained on" + (f", {fact.trained_on}" if fact.trained_on else "")),
        evidence=(("the base has", listing(fact.present, 8)),),
        effect="PEFT would stop: target modules not found",
    )
