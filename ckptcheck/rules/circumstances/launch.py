"""A fact of a training command: at its argument, and in view of what the program does."""

from __future__ import annotations

import os
from dataclasses import replace

from ckptcheck.jobs.facts import AtWord, ResumedUnasked, SavedByEarlier, ScriptMayCope, StartPassedOver
from ckptcheck.jobs.input_facts import StatedSizeDiffers
from ckptcheck.jobs.job import Job
from ckptcheck.records.facts import Fact
from ckptcheck.records.facts.files import Broken
from ckptcheck.records.findings import Finding, Fix
from ckptcheck.records.wording import command
from ckptcheck.rules import finding_of
from ckptcheck.rules.base import finding, in_view_of, to_finding
from ckptcheck.shell.words import Word, is_known, spelled

_COPING = {
    "resizes": "{trainer} resizes the embedding after loading",
    "may resize": "unless the script resizes the embedding, {effect}",
    "own loop": "unless the script sees to it, {effect}",
    "new head": "a fine-tuning usually starts a new head",
    "may adapt": "unless the script adapts the weights, {effect}",
}


@in_view_of.register
def _at_word(at: AtWord, fact: Fact, told: Finding) -> Finding:
    word, span, rows = at.word, at.word.spot, told.evidence
    if at.is_about_file:
        told = replace(told, data={"file": told.path, **told.data})
        if told.path and span.path and _needs_its_file(fact, told, word):
            rows = ((f"in {told.path}" + (f":{told.line}" if told.line else ""), ""), *rows)
    if at.depends_on:
        doubt = f"only running could tell if {at.depends_on.label} leads here"
        told = replace(told, effect=f"{doubt}; {told.effect}" if told.effect else doubt)
    if not span.content:
        return replace(told, evidence=rows)
    if word.set_at and (word.set_at.path, word.set_at.line) != (span.path, span.line):
        origin = word.set_at.narrowed(os.path.basename(word.text))
        rows = ((f"from {origin.label}: {origin.excerpt().text}", ""), *rows)
    path, line = (span.path, span.line) if span.path else (told.path, told.line)
    return replace(told, path=path, line=line, excerpt=span.excerpt(), evidence=rows)


def _needs_its_file(fact: Fact, told: Finding, word: Word) -> bool:
    """The script's line takes the file's place, so name the file unless that line or the cause shows it."""
    is_the_argument = os.path.basename(word.text.rstrip("/")) == os.path.basename(told.path or "")
    return not isinstance(fact, Broken | StatedSizeDiffers) and (told.line is not None or not is_the_argument)


@in_view_of.register
def _may_cope(coping: ScriptMayCope, fact: Fact, told: Finding) -> Finding:
    effect = _COPING[coping.how].format(trainer=coping.trainer, effect=told.effect)
    return replace(told, effect=effect, fixes=() if fact.severity == "note" else told.fixes)


@in_view_of.register
def _unasked(resumed: ResumedUnasked, fact: Fact, told: Finding) -> Finding:
    resumes = f"{resumed.job.trainer.name} would resume {resumed.checkpoint}"
    if not resumed.is_another_model:
        effect = f"{resumes} without being asked" + (f"; {told.effect}" if told.effect else ", and stop")
        return replace(told, effect=effect, fixes=(*told.fixes, _new_folder(resumed.job)))
    return replace(
        told,
        message=f"{resumes}, left there by another run: {told.message}",
        keys=tuple(dict.fromkeys(key for each in (fact, *resumed.others) for key in each.keys)),
        evidence=(
            *told.evidence,
            *((f"also: {finding_of(other).message}", "") for other in resumed.others[:3]),
        ),
        effect=f"it is restored before anything else; {told.effect or 'loading would stop'}",
        fixes=(_new_folder(resumed.job),),
    )


@to_finding.register
def _passed_over(fact: StartPassedOver) -> Finding:
    why = "the run that left it " + (f"began from {fact.began}" if fact.began else "did not begin from it")
    if fact.saved_by:
        why = f"{fact.saved_by.label} saves it first"
    return finding(
        fact,
        f"{fact.job.trainer.name} would resume {fact.path} and pass over "
        f"{fact.start.flag} {spelled(fact.start.text)}; {why}",
        _new_folder(fact.job),
        effect="training would go on from the other run's weights and optimizer, silently",
    )


@to_finding.register
def _saved_by_earlier(fact: SavedByEarlier) -> Finding:
    saver = fact.saved_by.label if fact.saved_by else "an earlier round"
    message = f"{fact.job.trainer.name} would resume {fact.checkpoint}, which {saver} saves"
    effect = "each round would go on from the one before, and train nothing once that has ended"
    if fact.model_flag:
        message += f" with another {fact.model_flag}"
        effect = "it is restored before anything else, and loading would stop"
    return finding(fact, message, _new_folder(fact.job), effect=effect)


def _new_folder(job: Job) -> Fix:
    given = job.options.get(*job.trainer.saves)
    flag = given.flag if given else "--" + job.trainer.saves[0].replace("_", "-")
    word = f"{flag}={job.unused_save_folder}"
    # Quotes would keep the script's own variables from being expanded.
    has_variables = given and not is_known(given.text)
    return Fix(f"Give this run a folder of its own, such as {word if has_variables else command(word)}")
