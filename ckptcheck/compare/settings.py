"""Settings that decide the architecture, or what it computes, and that differ from the saved ones."""

from __future__ import annotations

import re
from collections.abc import Sequence

from ckptcheck.compare.differences import SettingChanged, SettingOutcome
from ckptcheck.compare.matching import Match
from ckptcheck.compare.setting_causes import is_preset
from ckptcheck.conventions.general import Conventions
from ckptcheck.records.facts import Fact, Severity
from ckptcheck.records.roles import WORD_ROLES
from ckptcheck.records.settings import SettingChange

# Some position tables keep rows for padding.
MAX_SPARE_POSITIONS = 2

_POSITION_TABLE = re.compile(r"pos|(^|\.)w?pe(\.|$)", re.I)

Verdict = tuple[Severity, SettingOutcome]


def setting_differences(
    changes: Sequence[SettingChange], match: Match
) -> tuple[list[Fact], list[SettingChange]]:
    """For the changes that explain no difference of tensors. Also returns those that cannot be judged."""
    model = match.model
    groups: dict[object, tuple[Verdict, list[SettingChange]]] = {}
    unjudged = []
    for change in changes:
        if change.kind == "unknown" or (model.tensors is None and _is_left_to_the_code(change)):
            unjudged.append(change)
            continue
        known = model.knows_every_tensor
        verdict = _beside_tensors(change, match) if known else _alone(change, match)
        if verdict:
            # A built model repeats a setting in those that follow from it.
            same = (change.kind, repr(change.was), repr(change.now)) if known else change.setting
            groups.setdefault(same, (verdict, []))[1].append(change)
        elif change.kind == "size" and not known:
            unjudged.append(change)
    differences: list[Fact] = []
    for (severity, outcome), group in groups.values():
        shaped = _shaped_by(group[0], match.conventions)
        keys = tuple(shaped) if group[0].kind == "vocabulary" else ()
        differences.append(
            SettingChanged(match.checkpoint.path, match, shaped, group, outcome, keys=keys, severity=severity)
        )
    return differences, unjudged


def _is_left_to_the_code(change: SettingChange) -> bool:
    """An unset number is worked out from the others, and may come to the same."""
    values = (change.was, change.now)
    return None in values and not any(isinstance(value, bool | str) for value in values)


def _beside_tensors(change: SettingChange, match: Match) -> Verdict | None:
    """The model's tensors are known, and this change moved none that counts."""
    if change.kind == "computes":
        is_cut = (
            isinstance(change.was, list) and isinstance(change.now, list) and change.word.endswith("types")
        )
        if is_cut and all(a == b for a, b in zip(change.was, change.now, strict=False)):
            return None  # One entry for each layer: the count is judged apart.
        return "error", "silent"
    if change.kind == "family" and not is_preset(change):
        return "warning", "other network"
    if change.kind == "layers" and not (match.missing or match.unexpected or match.dropped):
        return "warning", "shared layers"
    return None


def _alone(change: SettingChange, match: Match) -> Verdict | None:
    """Only the checkpoint's tensors are known, so they must show that the setting shapes them."""
    if change.kind == "computes":
        return "error", "misfit or silent"
    if change.kind == "family":
        is_sure = not is_preset(change) and not change.setting.endswith(("name", "_target_", "class_path"))
        return ("error", "stops") if is_sure else ("warning", "stops if other network")
    if change.kind == "layers":
        return "error", "stops"
    shaped = _shaped_by(change, match.conventions)
    if shaped and match.globs and all(map(match.allows, shaped)):
        return "note", "allowed"
    if change.kind in ("width", "vocabulary", "labels"):
        return "error", "stops"
    if not shaped:
        return None
    if "position" in change.word or change.word in ("block_size", "n_ctx"):
        return "error", "positions"
    return "warning", "stops if size"


def _shaped_by(change: SettingChange, conventions: Conventions) -> list[str]:
    tensors = conventions.checkpoint.tensors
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
    tables = (
        [e for e in conventions.embeddings() if e.role in roles and e.rows == change.was] if roles else []
    )
    named = [name for table in tables for name in table.axes]
    return named or [name for name, tensor in tensors.items() if change.was in tensor.shape]
