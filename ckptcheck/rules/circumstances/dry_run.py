"""A fact of a dry run, at the user's own line."""

from __future__ import annotations

from dataclasses import replace

from ckptcheck.compare.differences import Absent, Converted, LeftOver, NothingLoads, Renamed
from ckptcheck.compare.run.facts import AtSite, InRestore
from ckptcheck.records.facts import Fact
from ckptcheck.records.findings import Excerpt, Finding, Fix
from ckptcheck.records.run_wording import site_text
from ckptcheck.rules.base import in_view_of

_SILENT_EFFECTS: dict[type, str] = {
    NothingLoads: "every weight keeps its random start, and the run goes on without an error",
    Renamed: "these are not loaded, and the run goes on without an error",
    Converted: "these are not loaded, and the run goes on without an error",
    Absent: "they keep their random start, and the run goes on without an error",
    LeftOver: "they are left behind",
}
_RENAME = Fix("Rename the keys before loading, or load with ckptcheck.load(model, path, rename=True)")


@in_view_of.register
def _at_site(where: AtSite, fact: Fact, told: Finding) -> Finding:
    site = where.site
    if site.path is None:
        return told
    below = site.library if site.library and site.library.path != site.path else None
    rows = ((f"in {site_text(below)}", below.text),) if below else ()
    excerpt = Excerpt(site.text, 0, len(site.text)) if site.text else None
    return replace(told, path=site.path, line=site.line, excerpt=excerpt, evidence=(*rows, *told.evidence))


@in_view_of.register
def _in_restore(call: InRestore, fact: Fact, told: Finding) -> Finding:
    source = ((f"from {call.restore.path}", ""),) if call.restore.path else ()
    effect = _SILENT_EFFECTS.get(type(fact), told.effect) if call.is_silent else told.effect
    if call.is_silent and fact.severity == "note":
        return replace(told, fixes=(), evidence=source, effect=effect)
    fixes = (_RENAME,) if isinstance(fact, Renamed) and "setting" not in told.data else told.fixes
    return replace(told, evidence=(*source, *told.evidence), fixes=fixes, effect=effect)
