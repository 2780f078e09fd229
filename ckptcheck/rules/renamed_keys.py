"""Tensors that are on both sides under different names."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping

from ckptcheck.compare.differences import Renamed
from ckptcheck.compare.renaming import substitutions
from ckptcheck.conventions.general import WRAPPERS
from ckptcheck.records.findings import Finding, Fix
from ckptcheck.records.wording import count, evidence, listing
from ckptcheck.rules.base import finding, to_finding


@to_finding.register
def _renamed(fact: Renamed) -> Finding:
    match = fact.match
    share = "nothing" if len(match.renamed) == len(match.pairs) else "none of these"
    effect = f"{share} would be loaded, without an error"
    if match.model.loader.stops_on_missing:
        effect = (
            f"loading would stop with missing and unexpected keys; with strict=False {share} would be loaded"
        )
    advice = "Rename the keys before loading; --format json lists the old and the new name of each"
    if match.reinterpreted:
        advice = (
            "Convert the weights in the model that saved them, as remove_weight_norm does; "
            "renaming a part changes the outputs"
        )
    return finding(
        fact,
        f"the checkpoint has {count(len(match.renamed), 'tensor')} under other names: "
        f"{listing(_edits(match.renamed), 2)}",
        Fix(advice),
        data={"mapping": dict(zip(match.stored(match.renamed), match.renamed.values(), strict=True))},
        evidence=evidence(fact.names, lambda name: f"-> {match.renamed[name]}"),
        effect=effect,
    )


def _edits(renamed: Mapping[str, str]) -> list[str]:
    """Each distinct edit in words, commonest first."""
    return [_edit_text(*edit) for edit, _ in Counter(substitutions(renamed)).most_common()]


def _edit_text(was: str, now: str) -> str:
    wrapper = WRAPPERS.get(was or now)
    origin = f" (from {wrapper})" if wrapper else ""
    if not now:
        return f"an extra '{was}.'{origin}"
    return f"'{was}' where the model has '{now}'" if was else f"no '{now}.'{origin}"
