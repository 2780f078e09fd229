"""A pickle that would run code when it is loaded."""

from __future__ import annotations

from ckptcheck.records.facts.files import UnsafePickle
from ckptcheck.records.findings import Finding, Fix
from ckptcheck.records.wording import listing
from ckptcheck.rules.base import finding, to_finding


@to_finding.register
def _unsafe(fact: UnsafePickle) -> Finding:
    return finding(
        fact,
        f"loading {fact.path} with pickle would run code through {listing(fact.globals)}",
        Fix("Do not load this file; ask whoever made it for the weights as safetensors"),
        data={"globals": fact.globals},
        effect="ckptcheck ran none of it; torch.load(weights_only=False) and pickle.load would",
    )
