"""Settings that were shown to be the cause, by building the model with them."""

from __future__ import annotations

from dataclasses import replace

from ckptcheck.compare.differences import RowsDiffer, ShownByRebuild, VocabularySize
from ckptcheck.records.facts import Fact
from ckptcheck.records.findings import Finding, Fix
from ckptcheck.records.wording import listing
from ckptcheck.rules.base import in_view_of


@in_view_of.register
def _shown_by_rebuild(cause: ShownByRebuild, fact: Fact, told: Finding) -> Finding:
    rebuild, first = cause.rebuild, cause.changes[0]
    pairs = list(zip(cause.changes, rebuild.settings, strict=True))
    saved, built = (", ".join(f"{c.setting} {getattr(c, side)}" for c, _ in pairs) for side in ("was", "now"))
    data = {
        "checkpoint": first.was,
        "target": first.now,
        **told.data,
        "setting": first.setting,
        "settings": {c.setting: {"checkpoint": c.was, "target": c.now} for c in cause.changes},
        "constructor": rebuild.place,
    }
    wishes = [
        f"{c.setting} to {c.was}" + (f" ({found.origin})" if found.origin else "") for c, found in pairs
    ]
    advice = f"Set {listing(wishes, len(wishes))}"
    if rebuild.place and not all(found.origin for _, found in pairs):
        advice += f", for the {rebuild.kind} that {rebuild.place} builds"
    if rebuild.unshown:
        advice += f"; no shape shows {listing(rebuild.unshown)}, which must be as in training too"
    if isinstance(fact, VocabularySize | RowsDiffer) and not cause.others:
        # A number that no flag gives is counted from the data, and is not the user's to set.
        is_given = all(found.origin for _, found in pairs)
        return replace(told, data=data, fixes=(Fix(advice), *told.fixes) if is_given else told.fixes)
    fixes = [Fix(advice), *(fix for fix in told.fixes if fix.command)]
    if not fixes[1:] and all(change.kind == "labels" for change in cause.changes):
        fixes.append(Fix("Or, if a new head is meant, leave these tensors out when loading"))
    rows = [
        (f"{name} {value}", f"would give the same shapes as {change.setting} {change.was}")
        for change, found in pairs
        for name, value in found.rivals.items()
    ]
    builder = f"{rebuild.place} builds {rebuild.kind}" if rebuild.place else f"{rebuild.kind} is built"
    proof = f"built again with the checkpoint's values, {'these tensors fit' if rebuild.left else 'it fits'}"
    return replace(
        told,
        message=f"the checkpoint has {saved}; {builder} with {built}",
        data=data,
        evidence=(*told.evidence, *rows[:3]),
        effect=f"{told.effect}; {proof}" if told.effect else proof,
        fixes=tuple(fixes),
    )
