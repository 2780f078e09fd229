"""Files that are damaged."""

from __future__ import annotations

from ckptcheck.compare.values import WrongChecksums
from ckptcheck.jobs.facts import StrayFlags, WindowsLineEndings
from ckptcheck.records.errors import COPY_AGAIN
from ckptcheck.records.facts.files import Broken, TensorsNotInShards
from ckptcheck.records.findings import Finding, Fix
from ckptcheck.records.wording import command, count, evidence, listing, path_word
from ckptcheck.rules.base import finding, to_finding


@to_finding.register
def _broken(fact: Broken) -> Finding:
    fixes = [Fix(fact.advice)] if fact.advice else []
    effect = fact.intact_weights and f"a resume would stop; the weights in {fact.intact_weights} are intact"
    return finding(fact, fact.damage, *fixes, effect=effect)


@to_finding.register
def _not_in_shards(fact: TensorsNotInShards) -> Finding:
    return finding(
        fact,
        f"{fact.path} lists {count(len(fact.keys), 'tensor')} that none of its shards holds",
        Fix("Copy or save the whole folder again; its files come from different saves"),
        evidence=evidence(fact.keys, lambda name: f"not in {fact.shards[name]}"),
        effect="from_pretrained would leave them random and go on",
    )


@to_finding.register
def _checksums(fact: WrongChecksums) -> Finding:
    return finding(
        fact,
        f"bytes of {listing(fact.files)} have changed since the save: "
        f"the checksum is wrong for {listing(fact.members)}",
        Fix(COPY_AGAIN),
        evidence=evidence(fact.keys, lambda _: "damaged"),
        effect="torch.load does not look at checksums, and would load the damaged values",
    )


@to_finding.register
def _line_endings(fact: WindowsLineEndings) -> Finding:
    return finding(
        fact,
        f"{fact.path} has Windows line endings, and bash takes the CR for a part of each line",
        Fix("Convert them", command("dos2unix", path_word(fact.path))),
        effect="it was read as if converted",
    )


@to_finding.register
def _stray_flags(fact: StrayFlags) -> Finding:
    return finding(
        fact,
        f"the command above has ended, so {listing(fact.flags)} would not reach it",
        Fix("End the line before with a backslash and nothing else, not even a comment"),
        effect="it would run without that, and only afterwards would bash say 'command not found'",
    )
