"""Files that are needed, and are not there."""

from __future__ import annotations

import os

from ckptcheck.compare.run.facts import LookedFor
from ckptcheck.jobs.facts import PathAbsent, RelativeToRunFolder
from ckptcheck.records.errors import NotFound
from ckptcheck.records.facts.files import Missing, OnlyAsVariant
from ckptcheck.records.findings import Finding, Fix
from ckptcheck.records.wording import command, evidence
from ckptcheck.rules.base import finding, to_finding
from ckptcheck.shell.disk import shown
from ckptcheck.shell.words import is_known


@to_finding.register
def _missing(fact: Missing) -> Finding:
    message = str(NotFound(fact))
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


@to_finding.register
def _looked_for(fact: LookedFor) -> Finding:
    absence = fact.absence
    given = f", given by {absence.flag}," if absence.flag and absence.is_named else ""
    effects = {
        "error": "the run goes on without it, and trains from scratch",
        "warning": "the run goes on without it; that is right only if it saves there later",
        "note": "the run goes on without it, as a first run does",
    }
    return finding(
        fact,
        f"{absence.path}{given} was looked for and does not exist",
        *_use(fact.meant),
        data={"suggestion": fact.meant, "missing": absence.path},
        effect="the run stops for want of it" if fact.stops else effects[fact.severity],
    )


@to_finding.register
def _absent(fact: PathAbsent) -> Finding:
    need, other = fact.need, fact.meant
    verb = "names" if need.path.endswith(os.path.basename(need.word.text.rstrip("/"))) else "needs"
    state = _state(fact)
    fixes = need.fixes
    if other and not fixes:
        is_relative = is_known(fact.folder) and not os.path.isabs(need.word.text)
        typed = os.path.relpath(other.path, fact.folder) if is_relative else other.path
        fixes = (
            Fix(f"Use {typed}, which {f'{other.saved_by.label} saves' if other.saved_by else 'exists'}"),
        )
    return finding(
        fact,
        f"{need.flag} {verb} {fact.path}, which {state}" if need.flag else f"{fact.path} {state}",
        *fixes,
        data={"suggestion": shown(other.path) if other else None, "file": fact.path},
        evidence=evidence(fact.repeats, lambda _name: "is absent too"),
        effect=need.effect,
    )


@to_finding.register
def _relative(fact: RelativeToRunFolder) -> Finding:
    return finding(
        fact,
        f"{fact.flag} is relative, and Hydra changes to a new run folder before it is opened",
        Fix(f"Give the absolute path: {command(f'{fact.flag}={fact.meant}')}"),
        data={"suggestion": fact.meant},
        effect=fact.effect,
    )


def _state(fact: PathAbsent) -> str:
    found = fact.need.found
    if found.state == "empty":
        return "would be an empty folder" if found.by else "is a folder with no weights of its own"
    if found.path != fact.need.path and found.by:
        return f"{found.by.label} makes from {shown(found.path)}, and that does not exist"
    if found.state == "absent" and found.by:
        return f"{found.by.label} removes first"
    return f"is a link to {fact.link_to}, and that does not exist" if fact.link_to else "does not exist"
