"""Files that are damaged."""

from __future__ import annotations

from ckptcheck.records.facts.files import Broken, TensorsNotInShards
from ckptcheck.records.findings import Finding, Fix
from ckptcheck.records.wording import count, evidence
from ckptcheck.rules.base import finding, to_finding


@to_finding.register
def _broken(fact: Broken) -> Finding:
    fixes = [Fix(fact.advice)] if fact.advice else []
    effect = fact.intact_weights and f"a resume would stop; the weights in {fact.intact_weights} are whole"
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
