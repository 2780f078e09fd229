"""A vocabulary file that its framework would refuse or misread."""

from __future__ import annotations

from ckptcheck.records.facts.files import Malformed
from ckptcheck.records.findings import Finding, Fix
from ckptcheck.records.wording import count
from ckptcheck.rules.base import finding, to_finding


@to_finding.register
def _malformed(fact: Malformed) -> Finding:
    first, *others = fact.flaws
    more = f", and {count(len(others), 'more flaw')}" if others else ""
    return finding(
        fact,
        f"{fact.path} {first.what}{more}",
        *map(Fix, dict.fromkeys(flaw.advice for flaw in fact.flaws)),
        line=first.line,
        data={"count": len(fact.flaws)},
        evidence=tuple((f"line {flaw.line}", flaw.what) for flaw in others[:3] if flaw.line),
        effect=first.effect,
    )
