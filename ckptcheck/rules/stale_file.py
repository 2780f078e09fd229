"""A file that would be taken in place of the one that is meant."""

from __future__ import annotations

from ckptcheck.compare.values import OtherWeightsPassedOver
from ckptcheck.records.facts.loading import RestoredFirst
from ckptcheck.records.facts.locks import NotAsLocked
from ckptcheck.records.findings import Finding, Fix
from ckptcheck.records.wording import evidence, listing
from ckptcheck.rules.base import finding, to_finding


@to_finding.register
def _other_weights(fact: OtherWeightsPassedOver) -> Finding:
    return finding(
        fact,
        f"{fact.folder} holds two sets of weights that differ, "
        f"and the loader takes {fact.taken} over {fact.passed_over}",
        Fix(f"If {fact.passed_over} is the one that you mean, move {fact.taken} out of the folder"),
        evidence=evidence(fact.keys, lambda _: "differs"),
        effect="it picks by name, not by date, and says nothing",
    )


@to_finding.register
def _restored_first(fact: RestoredFirst) -> Finding:
    return finding(
        fact,
        f"{fact.path} lies beside the checkpoint; "
        f"{fact.trainer} restores it first if that folder is used again",
        Fix(f"Give the new run a {fact.save_flag} of its own"),
    )


@to_finding.register
def _not_as_locked(fact: NotAsLocked) -> Finding:
    return finding(
        fact,
        f"ckptcheck.lock no longer describes {listing([fact.path or '', *fact.others])}",
        Fix("Write the lock again, and commit it", "ckptcheck lock"),
        effect="the file was used here, but a clone without it gets its answer from the old description",
    )
