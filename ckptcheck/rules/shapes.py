"""Differences of shape, grouped by the dimension that changed."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from math import gcd
from typing import Any, NamedTuple

from ckptcheck.frameworks.general import is_size_setting
from ckptcheck.records.checkpoint import Checkpoint
from ckptcheck.records.findings import Finding, Fix
from ckptcheck.records.settings import leaves
from ckptcheck.records.target import Target
from ckptcheck.records.wording import count, evidence, shape_text
from ckptcheck.rules.matching import Match

# A sum of sizes is looked for among this many causes; real models change a handful.
MAX_SUMMED_CAUSES = 64

Axis = tuple[str, int]


class Cause(NamedTuple):
    was: int
    now: int
    names: dict[str, None]


def changed_axes(match: Match) -> dict[tuple[int, int], list[Axis]]:
    """Where each change of size occurs, but for allowed tensors and those whose layout changed."""
    changes: dict[tuple[int, int], list[Axis]] = {}
    for name in match.reshaped:
        was, now = match.old[name].shape, match.new[match.pairs[name]].shape
        if not _layout_change(was, now) and not match.allows(name):
            for axis, change in enumerate(zip(was, now, strict=True)):
                if change[0] != change[1]:
                    changes.setdefault(change, []).append((name, axis))
    return changes


def shape_mismatches(
    checkpoint: Checkpoint, target: Target, match: Match, explained: Collection[Axis]
) -> Iterator[Finding]:
    for was, now, names in _causes(match, explained):
        name = _dimension_name(was, now, checkpoint, target)
        subject = f"{name} is {was}" if name else f"a dimension of {count(len(names), 'tensor')} is {was}"
        finding = _finding(
            f"{subject} in the checkpoint and {now} in {target.path}", checkpoint, target, match, names
        )
        advice = f"Set {name or 'that size'} back to {was}, or --allow what is meant to be new"
        data = {"checkpoint": was, "target": now, "dimension": name}
        yield replace(finding, data=data, fixes=(Fix(advice),))
    layouts: dict[str, dict[str, None]] = {}
    for name in match.reshaped:
        change = _layout_change(match.old[name].shape, match.new[match.pairs[name]].shape)
        if change and not match.allows(name):
            layouts.setdefault(change, {})[name] = None
    for change, names in layouts.items():
        message = f"the checkpoint stores {count(len(names), 'tensor')} {change} than {target.path}"
        yield _finding(message, checkpoint, target, match, names)


def shape_rows(match: Match, names: list[str]) -> tuple[tuple[str, str], ...]:
    def remark(name: str) -> str:
        return f"{shape_text(match.old[name].shape)}, needs {shape_text(match.new[match.pairs[name]].shape)}"

    return evidence(names, remark)


def _finding(
    message: str, checkpoint: Checkpoint, target: Target, match: Match, names: Collection[str]
) -> Finding:
    ordered = [name for name in match.pairs if name in names] if len(names) > 1 else list(names)
    return Finding(
        "shape-mismatch",
        "error",
        message,
        checkpoint.path,
        keys=tuple(target.stored_names.get(name, name) for name in ordered),
        evidence=shape_rows(match, ordered),
        effect="loading would stop with a size mismatch",
        fixes=(Fix("Build these layers as the checkpoint's model did"),),
    )


def _layout_change(was: tuple[int, ...], now: tuple[int, ...]) -> str | None:
    if len(was) != len(now):
        return "with another number of dimensions"
    return "the other way round" if len(was) == 2 and was == now[::-1] else None


def _causes(match: Match, explained: Collection[Axis]) -> list[Cause]:
    """A width and its multiples change in the same ratio; a sum that holds it changes by the same amount."""
    by_ratio: dict[tuple[int, int], Cause] = {}
    for (was, now), axes in sorted(changed_axes(match).items()):
        names = {name: None for name, axis in axes if (name, axis) not in explained}
        divisor = gcd(was, now)
        if names:
            by_ratio.setdefault((was // divisor, now // divisor), Cause(was, now, {})).names.update(names)
    causes: list[Cause] = []
    for cause in by_ratio.values():
        base = next((other for other in causes[:MAX_SUMMED_CAUSES] if _is_part_of(other, cause)), None)
        if base is None:
            causes.append(cause)
        else:
            base.names.update(cause.names)
    return causes


def _is_part_of(base: Cause, total: Cause) -> bool:
    """An input that joins the base with something else: no tensor has that size without having the base."""
    times, rest = divmod(total.now - total.was, base.now - base.was)
    is_sum = rest == 0 and 0 < times <= 2 and total.was > times * base.was
    return is_sum and total.names.keys() <= base.names.keys()


def _dimension_name(was: int, now: int, checkpoint: Checkpoint, target: Target) -> str | None:
    named = [name for name, size in target.sizes.items() if size == now]
    if len(named) == 1:
        return named[0]
    old, new = _sizes(checkpoint.settings, was), _sizes(target.settings, now)
    both = [name for name in old if name in new]
    if both:
        return both[0]
    # With one side only, a second setting of the same value makes it a guess.
    one_side = [] if checkpoint.settings and target.settings else old or new
    return one_side[0] if len(one_side) == 1 else None


def _sizes(settings: Mapping[str, Any], size: int) -> list[str]:
    names = (path[-1] for path, value in leaves(settings) if type(value) is int and value == size)
    return [name for name in dict.fromkeys(names) if is_size_setting(name)]
