"""A pickle that needs more than torch's restricted loader allows."""

from __future__ import annotations

from ckptcheck.records.facts.files import NeedsClasses
from ckptcheck.records.findings import Finding
from ckptcheck.records.wording import listing
from ckptcheck.rules.base import finding, to_finding


@to_finding.register
def _needs_classes(fact: NeedsClasses) -> Finding:
    cause = f"names {listing(fact.globals)}" if fact.globals else f"uses pickle protocol {fact.protocol}"
    return finding(
        fact,
        f"{fact.path} {cause}, so torch.load needs weights_only=False from torch 2.6 on",
        data={"globals": fact.globals},
    )
