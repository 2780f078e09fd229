"""Data whose ids are all in range, but do not mean what the vocabulary says."""

from __future__ import annotations

from ckptcheck.records.facts.files import WiderIds
from ckptcheck.records.findings import Finding, Fix
from ckptcheck.records.id_types import DEFAULT_DTYPE
from ckptcheck.rules import recoding  # noqa: F401
from ckptcheck.rules.base import finding, to_finding


@to_finding.register
def _wider_ids(fact: WiderIds) -> Finding:
    return finding(
        fact,
        f"{fact.path} has no header, and looks like {fact.dtype} rather than {DEFAULT_DTYPE}",
        Fix(f"Read it as {fact.dtype} in training, and pass --dtype {fact.dtype} here"),
        data={"field": fact.name, "dtype": fact.dtype},
        effect=f"a loader that reads it as {DEFAULT_DTYPE} gets each id in parts, and trains without a word",
    )
