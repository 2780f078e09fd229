"""Settings that differ from those that the checkpoint was trained with."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ckptcheck.compare.differences import (
    Absent,
    DueToSettings,
    LeftOver,
    RowsDiffer,
    SettingChanged,
    ShapesDisagree,
    VocabularySize,
)
from ckptcheck.compare.settings import HeadLeftBehind
from ckptcheck.jobs.facts import PartSwitched
from ckptcheck.records.facts import Fact
from ckptcheck.records.facts.loading import TrainedApart
from ckptcheck.records.findings import Finding, Fix
from ckptcheck.records.settings import SettingChange
from ckptcheck.records.wording import command, count, listing, shape_text, value_text
from ckptcheck.rules import finding_of
from ckptcheck.rules.base import finding, in_view_of, to_finding

_STOPS = "the model would have other tensors than the checkpoint, so loading would stop or leave some out"
_EFFECTS = {
    "silent": "the weights would load silently, and then compute something else",
    "may compute": "it is one of the model's own settings, so the same weights may compute something else",
    "other network": "the tensors fit, but another network may compute something else with them",
    "shared layers": "no tensor shows it; if layers share their weights, the model computes something else",
    "misfit or silent": "the weights would not fit, or would load and then compute something else",
    "stops": _STOPS,
    "stops if other network": f"if that is another network, {_STOPS}",
    "allowed": "--allow expects {} to differ",
    "new head": "the loader would pass over the old head, and start a new one from random weights",
    "resized": "{} would get another size, so loading would stop",
    "stops if size": "if it is the size of {}, loading would stop",
}
_SHOWN = {
    "layers": "the checkpoint has {value} layers",
    "width": "{tensor} shows a width of {value}",
    "feed_forward": "{tensor} shows a feed-forward width of {value}",
    "experts": "the checkpoint has {value} experts in a layer",
    "vocabulary": "{tensor} has {value} rows",
    "positions": "{tensor} has rows for {value} positions",
    "classes": "{tensor} has {value} rows",
    "image_size": "{tensor} is for images of {value} pixels",
    "patch_size": "{tensor} is for patches of {value} pixels",
    "input_channels": "{tensor} takes {value} input channels",
    "lora_rank": "{tensor} has rank {value}",
    "base_channels": "{tensor} makes {value} channels",
    "speakers": "{tensor} has rows for {value} speakers",
}


@to_finding.register
def _changed(fact: SettingChanged) -> Finding:
    change = fact.changes[0]
    fixes = [] if fact.severity == "note" else [_restore_advice(fact.changes)]
    if fixes and (change.kind == "computes" or fact.outcome == "may compute"):
        fixes.append(Fix("Or, if the model is meant to adapt to it, pass --ignore setting-changed"))
    return finding(
        fact,
        _headline(fact.changes, fact.match.model.path),
        *fixes,
        data={"setting": change.setting, "checkpoint": change.was, "target": change.now},
        effect=_EFFECTS[fact.outcome].format(
            listing(fact.names, 2 if fact.outcome == "stops if size" else 3)
        ),
    )


@to_finding.register
def _shapes_disagree(fact: ShapesDisagree) -> Finding:
    change, tensor = fact.change, fact.names[0]
    shown = _SHOWN[fact.quantity].format(tensor=tensor, value=change.was)
    fixes = [Fix(f"Set {change.setting} to {change.was}, as the checkpoint's shapes show")]
    if fact.quantity not in ("layers", "width", "feed_forward", "experts", "lora_rank", "base_channels"):
        fixes.append(Fix(f"Or, if the code adapts it after loading, pass {command('--allow', tensor)}"))
    return finding(
        fact,
        f"{change.setting} is {change.now} in {change.set_in or fact.match.model.path}, and {shown}",
        *fixes,
        data={"setting": change.setting, "checkpoint": change.was, "target": change.now},
        evidence=((tensor, shape_text(fact.match.checkpoint.tensors[tensor].shape)),),
        effect="loading would stop, or leave some tensors out",
    )


@to_finding.register
def _left_behind(fact: HeadLeftBehind) -> Finding:
    change, others = fact.change, listing(fact.others)
    return finding(
        fact,
        f"{fact.model} sets {change.setting} to {change.now}, and leaves {others} at {change.was}",
        Fix(f"Set {others} to {change.now} too"),
        data={"setting": fact.others[0], "checkpoint": change.was, "target": change.was},
        effect="they were equal in training, so one head would still predict the old classes",
    )


@in_view_of.register
def _due_to_settings(cause: DueToSettings, fact: Fact, told: Finding) -> Finding:
    first = cause.changes[0]
    if isinstance(fact, VocabularySize | RowsDiffer) and not cause.others:
        return replace(told, data={**told.data, "setting": first.setting})
    alike = [change for change in cause.changes if (change.was, change.now) == (first.was, first.now)]
    others = [change for change in cause.changes if change not in alike and change.kind != "unknown"]
    rows = [(c.setting, f"{value_text(c.was)}, now {value_text(c.now)}") for c in others[:3]]
    fates: dict[type, str] = {Absent: "absent", LeftOver: "left over"}
    commands = [fix for each in (told, *map(finding_of, cause.others)) for fix in each.fixes if fix.command]
    return replace(
        told,
        message=(
            f"{_headline(cause.changes, cause.model)}, "
            f"with {count(len(fact.keys), 'tensor')} {fates.get(type(fact), 'changed')}"
        ),
        data={"checkpoint": first.was, "target": first.now, **told.data, "setting": first.setting},
        evidence=(*rows, *told.evidence),
        fixes=(_restore_advice(alike), *commands),
    )


@to_finding.register
def _trained_apart(fact: TrainedApart) -> Finding:
    tie = fact.first_tie
    return finding(
        fact,
        f"{fact.model} ties {listing(tie)}, which hold different values in the checkpoint",
        Fix("Build the model untied, as it was in training"),
        data={"setting": "tied weights", "checkpoint": False, "target": True},
        effect=f"loading would overwrite {tie[0]} with {tie[-1]}, silently",
    )


def _headline(changes: Sequence[SettingChange], where: str) -> str:
    first = changes[0]
    alike = [change for change in changes if (change.was, change.now) == (first.was, first.now)]
    names = listing(change.setting for change in alike)
    places = listing(dict.fromkeys(change.set_in or where for change in alike))
    verb = "is" if len(alike) == 1 else "are"
    return (
        f"{names} {verb} {value_text(first.was)} in {first.saved_in or 'the checkpoint'} "
        f"and {value_text(first.now)} in {places}"
    )


def _restore_advice(changes: Sequence[SettingChange]) -> Fix:
    return Fix(
        f"Set {listing(f'{c.setting} to {value_text(c.was)}' for c in changes)}, as it was in training"
    )


@to_finding.register
def _part_switched(fact: PartSwitched) -> Finding:
    return finding(
        fact,
        f"--{fact.switch} is {fact.was} in the checkpoint and {not fact.was} in this run",
        data={"setting": fact.switch, "checkpoint": fact.was, "target": not fact.was},
        effect="loading would stop with 'please ensure that the architectures match'",
    )
