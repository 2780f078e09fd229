"""Facts in, findings out. Each rule is one file, named for it, with its explanation beside it."""

from __future__ import annotations

from importlib import import_module

from ckptcheck.records.facts import Fact
from ckptcheck.records.findings import Finding
from ckptcheck.rules.base import in_view_of, to_finding


def finding_of(fact: Fact) -> Finding:
    # Importing a topic registers its words, so a clean pass loads none.
    import_module(f"{__name__}.{fact.topic}")
    told = to_finding(fact)
    for circumstance in fact.circumstances:
        import_module(f"{__name__}.{circumstance.topic}")
        told = in_view_of(circumstance, fact, told)
    return told
