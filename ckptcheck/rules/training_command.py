"""Mistakes in a training command that are no file's fault."""

from __future__ import annotations

from ckptcheck.jobs.facts import (
    CarriageReturn,
    DataSetUndefined,
    HydraRefuses,
    LoaderRefuses,
    NotInDataFolder,
    PastedDash,
)
from ckptcheck.records.findings import Finding, Fix
from ckptcheck.records.wording import command, listing, path_word
from ckptcheck.rules.base import finding, to_finding


@to_finding.register
def _undefined(fact: DataSetUndefined) -> Finding:
    fixes = [Fix(f"Use {fact.meant}, which it lists")] if fact.meant else []
    return finding(
        fact,
        f"{fact.path} gives no file for the data set {fact.name}",
        *fixes,
        Fix(f"Add an entry for {fact.name}, with its file_name"),
        data={"suggestion": fact.meant, "file": fact.path},
        effect="LLaMA-Factory would stop there",
    )


@to_finding.register
def _not_in_folder(fact: NotInDataFolder) -> Finding:
    return finding(
        fact,
        f"{fact.path} lacks {listing(fact.lacking, 4)}",
        Fix(fact.advice),
        data={"suggestion": None, "file": fact.path},
        effect="fairseq would stop as it loads the data",
    )


@to_finding.register
def _refused(fact: LoaderRefuses) -> Finding:
    return finding(fact, f"{fact.path} {fact.lack}", Fix(fact.advice), effect=f"{fact.loader} would stop")


@to_finding.register
def _dash(fact: PastedDash) -> Finding:
    return finding(
        fact,
        f"{fact.word} starts with a typographic dash, so it is no flag",
        Fix(f"Write {fact.meant}"),
        effect="the program would stop at the unknown argument, or run without it",
    )


@to_finding.register
def _carriage_return(fact: CarriageReturn) -> Finding:
    if fact.flag:
        harm = f"the path of {fact.flag} ends in a carriage return"
    else:
        harm = "a backslash no longer continues its line"
    return finding(
        fact,
        f"{fact.path} has Windows line endings, so {harm}",
        Fix("Convert them", command("dos2unix", path_word(fact.path))),
        effect=fact.effect,
    )


@to_finding.register
def _hydra(fact: HydraRefuses) -> Finding:
    return finding(
        fact, f"the config does not compose; {fact.refusal}", effect="the program would stop at once"
    )
