"""Where changed settings explain findings about tensors, make one finding of each cause."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from ckptcheck.config.setting_names import TENSORS_OF
from ckptcheck.records.findings import Finding, Fix
from ckptcheck.records.wording import count, listing, shortened
from ckptcheck.rules.settings_pairs import Change

MAX_VALUE_CHARACTERS = 60

_SIZED = ("shape-mismatch", "vocab-size")
_ONE_SIDED = ("missing-keys", "unexpected-keys", "renamed-keys")
_NUMBERED = re.compile(r"(^|[._])l?\d+(\.|$|_)")


def shown(value: Any) -> str:
    text = "not set" if value is None else str(value).lower() if isinstance(value, bool) else str(value)
    return shortened(text, MAX_VALUE_CHARACTERS)


def headline(changes: Sequence[Change], where: str) -> str:
    first = changes[0]
    alike = [change.setting for change in changes if (change.was, change.now) == (first.was, first.now)]
    verb = "is" if len(alike) == 1 else "are"
    return f"{listing(alike)} {verb} {shown(first.was)} in the checkpoint and {shown(first.now)} in {where}"


def restore_advice(changes: Sequence[Change]) -> Fix:
    return Fix(f"Set {listing(f'{c.setting} to {shown(c.was)}' for c in changes)}, as it was in training")


def explain(
    findings: Sequence[Finding], changes: Sequence[Change], where: str
) -> tuple[list[Finding], list[Change]]:
    """The findings with those of one cause joined, and the changes that explain none."""
    result: list[Finding] = []
    groups: list[tuple[list[Change], list[Finding]]] = []
    for finding in findings:
        causes = _causes(finding, changes) if finding.severity == "error" else []
        if not causes:
            result.append(finding)
            continue
        related = [group for group in groups if any(change in group[0] for change in causes)]
        groups = [group for group in groups if group not in related]
        known = [change for group in related for change in group[0]]
        members = [member for group in related for member in group[1]]
        groups.append(([*known, *(c for c in causes if c not in known)], [*members, finding]))
    used = [change for causes, _ in groups for change in causes]
    joined = [_joined(members, causes, where) for causes, members in groups]
    return [*joined, *result], [change for change in changes if change not in used]


def _causes(finding: Finding, changes: Sequence[Change]) -> list[Change]:
    if finding.rule not in (*_SIZED, *_ONE_SIDED, "nothing-loads"):
        return []
    if family := [change for change in changes if change.kind == "family" and not is_preset(change)]:
        return [*family, *(change for change in changes if change not in family)]
    if finding.rule in _ONE_SIDED:
        return [change for change in changes if _adds_or_removes(change, finding.keys)]
    was, now = finding.data.get("checkpoint"), finding.data.get("target")
    if type(was) is not int or type(now) is not int:
        return []
    if finding.rule == "vocab-size":
        kinds = ("vocabulary", "labels", "size", "width", "unknown")
        return [c for c in changes if c.kind in kinds and any(b - a == now - was for a, b in _numbers(c))]
    sizes = [change for change in changes if change.kind != "layers"]
    exact = [change for change in sizes if (was, now) in _numbers(change)]
    scaled = [change for change in sizes if any(was * b == now * a for a, b in _numbers(change))]
    if exact:
        # A width that follows from another is the same cause; a head count that doubled with it is not.
        return [*exact, *(c for c in scaled if c not in exact and c.kind == "width")]
    stepped = [c for c in sizes if any((now - was) % (b - a) == 0 for a, b in _numbers(c))]
    certain = [change for change in changes if change.kind in ("width", "layers", "positions", "size")]
    inverse = [c for c in sizes if any(was * a == now * b for a, b in _numbers(c))]
    return scaled or [c for c in stepped if c in certain] or inverse or stepped or certain


def is_preset(change: Change) -> bool:
    """`transformer` and `transformer_tiny` are one network with other default sizes."""
    is_name = change.word in ("arch", "model")
    return is_name and str(change.was).split("_")[0] == str(change.now).split("_")[0]


def _numbers(change: Change) -> Iterator[tuple[float, float]]:
    both_lists = isinstance(change.was, list) and isinstance(change.now, list)
    pairs = zip(change.was, change.now, strict=False) if both_lists else [(change.was, change.now)]
    return ((a, b) for a, b in pairs if a != b and {type(a), type(b)} <= {int, float})


def _adds_or_removes(change: Change, keys: Sequence[str]) -> bool:
    is_longer = isinstance(change.was, list) and isinstance(change.now, list)
    if change.kind == "layers" or (is_longer and len(change.was) != len(change.now)):
        return any(_NUMBERED.search(key) for key in keys)
    words = change.word.split("_")
    patterns = [TENSORS_OF[word] for word in words if word in TENSORS_OF]
    if isinstance(change.was, bool) or isinstance(change.now, bool):
        patterns += [re.escape(word) for word in words if len(word) > 3]
    return bool(patterns) and all(re.search("|".join(patterns), key, re.I) for key in keys)


def _joined(members: list[Finding], causes: list[Change], where: str) -> Finding:
    first = members[0]
    keys = tuple(dict.fromkeys(key for member in members for key in member.keys))
    cause = causes[0]
    if first.rule == "vocab-size" and len(members) == 1:
        return replace(first, data={**first.data, "setting": cause.setting})
    others = [c for c in causes if (c.was, c.now) != (cause.was, cause.now) and c.kind != "unknown"]
    rows = tuple((c.setting, f"{shown(c.was)}, now {shown(c.now)}") for c in others[:3])
    fate = {"missing-keys": "absent", "unexpected-keys": "left over"}.get(first.rule, "changed")
    return replace(
        first,
        message=f"{headline(causes, where)}, with {count(len(keys), 'tensor')} {fate}",
        keys=keys,
        data={"checkpoint": cause.was, "target": cause.now, **first.data, "setting": cause.setting},
        evidence=(*rows, *first.evidence),
        fixes=(
            restore_advice([c for c in causes if (c.was, c.now) == (cause.was, cause.now)]),
            *(fix for member in members for fix in member.fixes if fix.command),
        ),
    )
