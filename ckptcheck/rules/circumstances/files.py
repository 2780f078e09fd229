"""A fact in a run's newest save, in a copy, on another base, or in a checked load."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from ckptcheck.records.facts import Fact
from ckptcheck.records.facts.circumstances import InCopy, InNewestSave, LoadedRenamed, OnOtherBase
from ckptcheck.records.findings import Finding, Fix
from ckptcheck.rules.base import in_view_of


@in_view_of.register
def _in_newest_save(newest: InNewestSave, fact: Fact, told: Finding) -> Finding:
    at = "" if newest.step is None else f" at step {newest.step}"
    advice = (
        "Unless it is still being written, "
        f"move {newest.save} out of the folder and resume from {newest.intact}{at}"
    )
    return replace(
        told,
        data={**told.data, "newest_whole": newest.intact},
        effect=f"{newest.save.name} is the newest, so an automatic resume would take it",
        fixes=(Fix(advice),),
    )


@in_view_of.register
def _in_copy(copy: InCopy, fact: Fact, told: Finding) -> Finding:
    def named(value: Any) -> Any:
        if isinstance(value, str):
            return value.replace(copy.staged, copy.out)
        if type(value) is tuple:
            return tuple(map(named, value))
        return {key: named(item) for key, item in value.items()} if isinstance(value, dict) else value

    texts = {name: named(getattr(told, name)) for name in ("message", "path", "evidence", "effect", "data")}
    # No command can be run on a copy that is gone.
    fixes = tuple(replace(fix, title=named(fix.title)) for fix in told.fixes if not fix.command)
    return replace(told, fixes=fixes, **texts)


@in_view_of.register
def _on_other_base(_base: OnOtherBase, fact: Fact, told: Finding) -> Finding:
    return replace(
        told, fixes=(Fix("Use the base that it was trained on, or resize this one as the training did"),)
    )


@in_view_of.register
def _loaded_renamed(load: LoadedRenamed, fact: Fact, told: Finding) -> Finding:
    if load.is_asked:
        return replace(told, effect="they are loaded under the new names", fixes=())
    return replace(told, fixes=(Fix("Pass rename=True to load them under the model's names"),))
