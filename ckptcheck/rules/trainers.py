"""What a known trainer would refuse, or silently pass over, in a command."""

from __future__ import annotations

from dataclasses import replace

from ckptcheck.compare.resume.facts import OptimizerRefused
from ckptcheck.jobs.facts import FlagWithoutValue, ResumeIgnored, SaveFolderRefused
from ckptcheck.records.facts import Fact
from ckptcheck.records.facts.circumstances import LoadIsRestricted
from ckptcheck.records.facts.trainers import NothingToAdapt, OtherModulesAdapted, OtherTuning, ResumeRefused
from ckptcheck.records.findings import Finding, Fix
from ckptcheck.records.wording import count, listing
from ckptcheck.rules.base import finding, in_view_of, to_finding

_OTHER_GROUPS = "the optimizer's load_state_dict would stop with a ValueError"


@to_finding.register
def _nothing_to_adapt(fact: NothingToAdapt) -> Finding:
    wanted = fact.wanted if isinstance(fact.wanted, str) else listing(sorted(fact.wanted), 6)
    effect = "PEFT would stop: target modules not found"
    if not fact.is_error:
        effect = f"unless transformers renames them as it loads, {effect}"
    advice = "Name modules that it has"
    if isinstance(fact.wanted, str):
        advice += "; a single text is a regular expression for a module's full name"
    return finding(
        fact,
        f"{fact.path} has none of the modules that the adapter is to go on: {wanted}",
        Fix(advice),
        evidence=(("the base has", listing(fact.present, 10)),),
        effect=effect,
    )


@to_finding.register
def _other_tuning(fact: OtherTuning) -> Finding:
    if fact.wants_adapter:
        return finding(
            fact,
            f"{fact.path} is of a run that trained all weights, and the new run trains an adapter",
            Fix("Name it as the model, with a new output_dir and no resume, to train an adapter on top"),
            Fix("Or train all weights, as the saved run did"),
            effect=_OTHER_GROUPS,
        )
    return finding(
        fact,
        f"{fact.path} is of a run that trained an adapter, and the new run trains all weights",
        Fix("Train the adapter with the saved run's settings"),
        Fix("Or merge it into its base, and name that as the model, with a new output_dir and no resume"),
        effect="the Trainer would find no weights of the model there, and stop",
    )


@to_finding.register
def _other_modules(fact: OtherModulesAdapted) -> Finding:
    return finding(
        fact,
        f"{fact.path} adapts {listing(fact.was, 8)}, and the new run adapts {listing(fact.now, 8)}",
        Fix("Keep the target modules of the saved run"),
        Fix("Or start a new run, with a new output_dir and no resume"),
        effect=f"{_OTHER_GROUPS} or, if their number is the same, hand the moments to other modules",
    )


@to_finding.register
def _optimizer_refused(fact: OptimizerRefused) -> Finding:
    sides = zip(("saved", "the script's"), fact.groups or (), strict=False)
    return finding(
        fact,
        "the saved optimizer has other parameter groups than the script's",
        Fix("Freeze and group the parameters as the saved run did, and change that after the restore"),
        Fix("Or load the weights alone, and let the optimizer start afresh", lossy=True),
        evidence=tuple(
            (side, f"{count(len(sizes), 'group')} of {listing(map(str, sizes), 8)} parameters")
            for side, sizes in sides
        ),
        effect="its load_state_dict stopped with a ValueError",
    )


@to_finding.register
def _refused(fact: ResumeRefused) -> Finding:
    return finding(fact, fact.cause, *map(Fix, fact.advice), effect=fact.effect)


@to_finding.register
def _ignored(fact: ResumeIgnored) -> Finding:
    return finding(
        fact,
        f"{fact.flag} has no effect: {fact.why}",
        Fix(fact.advice),
        effect="training would silently start over, and save over the checkpoints in its output folder",
    )


@to_finding.register
def _without_value(fact: FlagWithoutValue) -> Finding:
    return finding(
        fact,
        f"{fact.flag} is given no value",
        Fix("Give it a path; if a variable follows it, that variable is empty"),
        effect=f"{fact.trainer} would stop as it parses its arguments",
    )


@to_finding.register
def _save_folder(fact: SaveFolderRefused) -> Finding:
    return finding(
        fact,
        f"{fact.path} {fact.why}",
        Fix(fact.advice),
        effect=f"{fact.trainer} would stop with a ValueError",
    )


@in_view_of.register
def _restricted(load: LoadIsRestricted, fact: Fact, told: Finding) -> Finding:
    effect = f"{load.loader} would stop with an UnpicklingError"
    return replace(told, effect=effect, fixes=(Fix(load.advice),))
