"""A job's inputs against its own settings."""

from __future__ import annotations

from ckptcheck.jobs.input_facts import NoScalarHead, OnlyExports, StatedSizeDiffers
from ckptcheck.records.findings import Finding, Fix
from ckptcheck.records.wording import count, listing
from ckptcheck.rules.base import finding, to_finding


@to_finding.register
def _stated_size(fact: StatedSizeDiffers) -> Finding:
    effect = f"the model could predict an id from {fact.tokens} up, which the tokenizer cannot decode"
    if fact.rows < fact.tokens:
        effect = f"an id from {fact.rows} up would stop the run with an index error"
    return finding(
        fact,
        f"{fact.setting} is {fact.rows}, and {fact.path} has {count(fact.tokens, 'token')}",
        Fix(f"Set {fact.setting} to {fact.tokens}"),
        Fix(f"Or name the vocabulary that was made for {fact.rows}"),
        data={"setting": fact.setting, "rows": fact.rows, "tokens": fact.tokens},
        effect=f"unless the script sets the size itself, {effect}",
    )


@to_finding.register
def _only_exports(fact: OnlyExports) -> Finding:
    return finding(
        fact,
        f"{fact.flag} asks for a resume, and {fact.path} holds only weights, with no training state",
        Fix(f"Drop {fact.flag}, and name the newest weights as the start of a new run", lossy=True),
        Fix("Or, if a run saved its training state elsewhere, resume from there"),
        evidence=(("it holds", listing(fact.exports)),),
        effect="the script would stop, start over, or go on without its optimizer and step count",
    )


@to_finding.register
def _no_head(fact: NoScalarHead) -> Finding:
    kind = "an adapter" if fact.is_adapter else "a language model"
    lack, advice = (
        "no layer that gives one score",
        "Name the folder that the reward training saved, with its head",
    )
    effect = "the head would start random, which is right only for a model that this run trains"
    if fact.wanted:
        tensor, file = fact.wanted
        lack = f"no value head ({tensor})"
        advice = f"Name the folder that the reward training saved, or copy its {file} into {fact.path}"
        effect = (
            f"{fact.trainer} would stop" if fact.is_adapter else "every reward would come from a random head"
        )
    return finding(fact, f"{fact.flag} names {fact.path}, {kind} with {lack}", Fix(advice), effect=effect)
