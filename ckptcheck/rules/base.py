"""What every rule is written with."""

from __future__ import annotations

from functools import singledispatch
from typing import Any

from ckptcheck.records.facts import Circumstance, Fact
from ckptcheck.records.findings import Finding, Fix


@singledispatch
def to_finding(fact: Fact) -> Finding:
    """A rule registers one function here for each of its facts."""
    raise NotImplementedError(f"no rule describes {type(fact).__name__}")


def finding(fact: Fact, message: str, *fixes: Fix, **details: Any) -> Finding:
    """`details` are the other fields of `Finding`."""
    return Finding(fact.rule, fact.severity, message, fact.path, keys=fact.keys, fixes=fixes, **details)


@singledispatch
def in_view_of(circumstance: Circumstance, fact: Fact, told: Finding) -> Finding:
    """Adds the words for a circumstance to those that are `told` of the fact so far."""
    raise NotImplementedError(f"no rule describes {type(circumstance).__name__}")
