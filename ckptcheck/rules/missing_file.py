"""Files that are needed, and are not there."""

from __future__ import annotations

from ckptcheck.records.facts.files import Missing, OnlyAsVariant
from ckptcheck.records.findings import Finding, Fix
from ckptcheck.rules.base import finding, to_finding


@to_finding.register
def _missing(fact: Missing) -> Finding:
    message = f"{fact.path} does not exist"
    if fact.link_to:
        message = f"{fact.path} is a link to {fact.link_to}, which does not exist"
    elif fact.is_remote:
        message += ": the server has nothing there (HTTP 404)"
    fixes = _use(fact.meant)
    if fact.may_be_on_hub:
        fixes.append(Fix(f"If it is a model on the Hugging Face Hub, write hf://{fact.path}"))
    return finding(fact, message, *fixes, data={"suggestion": fact.meant})


@to_finding.register
def _only_as_variant(fact: OnlyAsVariant) -> Finding:
    message = (
        f"{fact.path} has its weights only as a variant, so from_pretrained needs variant='{fact.variant}'"
    )
    return finding(fact, message, data={"suggestion": fact.file})


def _use(meant: str | None) -> list[Fix]:
    return [Fix(f"Use {meant}, which exists")] if meant else []
