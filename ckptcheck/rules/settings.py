"""Settings that decide the architecture, or what it computes, and that differ from the saved ones."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from ckptcheck.frameworks.general import Framework
from ckptcheck.records.facts import Severity
from ckptcheck.records.findings import Finding, Fix, Skipped
from ckptcheck.records.roles import WORD_ROLES
from ckptcheck.records.target import Target
from ckptcheck.records.wording import listing
from ckptcheck.rules.matching import Match
from ckptcheck.rules.settings_causes import headline, is_preset, restore_advice, shown
from ckptcheck.rules.settings_pairs import Change

# Some position tables keep rows for padding.
MAX_SPARE_POSITIONS = 2

_POSITION_TABLE = re.compile(r"pos|(^|\.)w?pe(\.|$)", re.I)
_SILENT = "the weights would load without a word, and then compute something else"
_STOPS = "the model would have other tensors than the checkpoint, so loading would stop or leave some out"

Verdict = tuple[Severity, str]


def changed_settings(
    changes: Sequence[Change], framework: Framework, target: Target, match: Match
) -> Iterator[Finding | Skipped]:
    """For the changes that no finding about tensors has accounted for."""
    groups: dict[object, tuple[Verdict, list[Change]]] = {}
    unjudged = []
    for change in changes:
        if change.kind == "unknown" or (target.tensors is None and _is_left_to_the_code(change)):
            unjudged.append(change)
            continue
        known = target.tensors is not None and not target.partial
        verdict = _beside_tensors(change, match) if known else _alone(change, framework, match)
        if verdict:
            # A built model repeats a setting in those that follow from it.
            same = (change.kind, repr(change.was), repr(change.now)) if known else change.setting
            groups.setdefault(same, (verdict, []))[1].append(change)
        elif change.kind == "size" and not known:
            unjudged.append(change)
    for verdict, group in groups.values():
        yield _finding(group, verdict, framework, target)
    if unjudged:
        what = listing((f"{c.setting} ({shown(c.was)}, now {shown(c.now)})" for c in unjudged), 6)
        yield Skipped(what, "ckptcheck cannot tell whether that changes what the model computes")


def _is_left_to_the_code(change: Change) -> bool:
    """An unset number is worked out from the others, and may come to the same."""
    values = (change.was, change.now)
    return None in values and not any(isinstance(value, bool | str) for value in values)


def _beside_tensors(change: Change, match: Match) -> Verdict | None:
    """The model's tensors are known, and this change moved none that counts."""
    if change.kind == "computes":
        is_cut = (
            isinstance(change.was, list) and isinstance(change.now, list) and change.word.endswith("types")
        )
        if is_cut and all(a == b for a, b in zip(change.was, change.now, strict=False)):
            return None  # One entry for each layer: the count is judged apart.
        return "error", _SILENT
    if change.kind == "family" and not is_preset(change):
        return "warning", "the tensors fit, but another network may compute something else with them"
    if change.kind == "layers" and not (match.missing or match.unexpected or match.dropped):
        return (
            "warning",
            "no tensor shows it; if layers share their weights, the model computes something else",
        )
    return None


def _alone(change: Change, framework: Framework, match: Match) -> Verdict | None:
    """Only the checkpoint's tensors are known, so they must show that the setting shapes them."""
    if change.kind == "computes":
        return "error", "the weights would not fit, or would load and then compute something else"
    if change.kind == "family":
        is_sure = not is_preset(change) and not change.setting.endswith(("name", "_target_", "class_path"))
        return ("error", _STOPS) if is_sure else ("warning", "if that is another network, " + _STOPS)
    if change.kind == "layers":
        return "error", _STOPS
    shaped = _shaped_by(change, framework)
    if shaped and match.globs and all(map(match.allows, shaped)):
        return "note", f"--allow expects {listing(shaped)} to differ"
    if change.kind in ("width", "vocabulary", "labels"):
        return "error", _STOPS
    if not shaped:
        return None
    if "position" in change.word or change.word in ("block_size", "n_ctx"):
        return "error", f"{listing(shaped)} would get another size, so loading would stop"
    return "warning", f"if it is the size of {listing(shaped, 2)}, loading would stop"


def _shaped_by(change: Change, framework: Framework) -> list[str]:
    tensors = framework.checkpoint.tensors
    if type(change.was) is not int or change.was < 2:
        return []
    if change.kind == "positions":
        sizes = set(range(change.was, change.was + MAX_SPARE_POSITIONS + 1))
        sides = [side for side, word in (("encoder", "target"), ("decoder", "source")) if word in change.word]
        return [
            name
            for name, tensor in tensors.items()
            if _POSITION_TABLE.search(name)
            and sizes & set(tensor.shape[:-1])
            and not any(side in name for side in sides)
        ]
    roles = {"vocabulary": WORD_ROLES, "labels": ("labels",)}.get(change.kind, ())
    tables = [e for e in framework.embeddings() if e.role in roles and e.rows == change.was] if roles else []
    named = [name for table in tables for name in table.axes]
    return named or [name for name, tensor in tensors.items() if change.was in tensor.shape]


def _finding(group: list[Change], verdict: Verdict, framework: Framework, target: Target) -> Finding:
    change, (severity, effect) = group[0], verdict
    is_rows = change.kind == "vocabulary"
    fixes = [restore_advice(group)]
    if change.kind == "computes":
        fixes.append(Fix("Or, if the model is meant to adapt to it, pass --ignore setting-changed"))
    return Finding(
        "vocab-size" if is_rows else "setting-changed",
        severity,
        headline(group, target.path),
        framework.checkpoint.path,
        keys=tuple(_shaped_by(change, framework)) if is_rows else (),
        data={"setting": change.setting, "checkpoint": change.was, "target": change.now},
        effect=effect,
        fixes=() if severity == "note" else tuple(fixes),
    )
