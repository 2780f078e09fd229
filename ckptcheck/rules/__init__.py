"""Facts in, findings out. Each rule is one file, named for it, with its explanation beside it."""

from __future__ import annotations

from importlib import import_module

from ckptcheck.records.facts import Fact
from ckptcheck.records.findings import Finding
from ckptcheck.rules.base import to_finding


def finding_of(fact: Fact) -> Finding:
    # Importing a rule registers its words, so a clean pass loads none.
    import_module(f"{__name__}.{fact.rule.replace('-', '_')}")
    return to_finding(fact)
