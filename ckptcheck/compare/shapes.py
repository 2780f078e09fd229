"""Differences of shape, grouped by the dimension that changed."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from math import gcd
from typing import Any, Literal, NamedTuple

from ckptcheck.compare.differences import (
    Absent,
    LeftOver,
    OfAnotherSize,
    Reshaped,
    Resized,
    RowsDiffer,
    TensorDifference,
)
from ckptcheck.compare.matching import Match
from ckptcheck.conventions.general import is_size_setting
from ckptcheck.records.checkpoint import Checkpoint
from ckptcheck.records.facts import Fact
from ckptcheck.records.model import Model
from ckptcheck.records.roles import TOKENLESS_ROLES
from ckptcheck.records.settings import leaves
from ckptcheck.records.vocabulary import Embedding

# A sum of sizes is looked for among this many causes; real models change a handful.
MAX_SUMMED_CAUSES = 64

_LAYER = re.compile(r"(.*?)\.(\d+)\.")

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


def shape_differences(match: Match, explained: Collection[Axis]) -> Iterator[Fact]:
    path = match.checkpoint.path
    for was, now, names in _causes(match, explained):
        ordered = [name for name in match.reshaped if name in names]
        dimension = dimension_name(was, now, match.checkpoint, match.model)
        yield Resized(path, match, ordered, was, now, dimension, keys=match.stored(ordered))
    layouts: dict[Literal["rank", "transposed"], list[str]] = {}
    for name in match.reshaped:
        change = _layout_change(match.old[name].shape, match.new[match.pairs[name]].shape)
        if change and not match.allows(name):
            layouts.setdefault(change, []).append(name)
    for change, changed in layouts.items():
        yield Reshaped(path, match, changed, change, keys=match.stored(changed))


def _layout_change(was: tuple[int, ...], now: tuple[int, ...]) -> Literal["rank", "transposed"] | None:
    if len(was) != len(now):
        return "rank"
    return "transposed" if len(was) == 2 and was == now[::-1] else None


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


def dimension_name(was: int, now: int, checkpoint: Checkpoint, target: Model) -> str | None:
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


def resized_embeddings(match: Match, explained: set[Axis]) -> Iterator[Fact]:
    """Where the target has tensors and no vocabulary to name. Adds what it explains to `explained`."""
    changes = changed_axes(match)
    embeddings = match.conventions.embeddings()
    change_at = {axis: change for change, axes in changes.items() for axis in axes}
    claimed = {axis for embedding in embeddings for axis in embedding.axes.items()}
    resized: dict[tuple[int, int], list[Embedding]] = {}
    for embedding in embeddings:
        first = next(iter(embedding.axes.items()), ("", 0))
        if embedding.role not in TOKENLESS_ROLES and first in change_at and first not in explained:
            resized.setdefault(change_at[first], []).append(embedding)
    for (was, now), sharing in resized.items():
        own = {axis for embedding in sharing for axis in embedding.axes.items()}
        axes = [
            axis
            for axis in changes[was, now]
            if axis not in explained and (axis in own or axis not in claimed)
        ]
        if sum(axis > 0 for _, axis in axes) > 1:
            continue  # Other layers take it as their input: a width, despite the name.
        explained.update(axes)
        names = list(dict.fromkeys(name for name, _ in axes))
        role = sharing[0].role if len(sharing) == 1 else "tokens"
        yield RowsDiffer(match.checkpoint.path, match, names, was, now, role, keys=match.stored(names))


def as_another_size(differences: Sequence[Fact], match: Match) -> Sequence[Fact]:
    """Another width throughout and another depth are one cause, where no setting explains them."""
    errors = [
        e for e in differences if isinstance(e, TensorDifference) and e.is_error and not e.circumstances
    ]
    resized = [error for error in errors if type(error) is Resized]
    old, new = _stacks(match.pairs.get(name, name) for name in match.old), _stacks(match.new)
    layers = {
        stack: (len(numbers), len(new[stack]))
        for stack, numbers in old.items()
        if stack in new and (numbers < new[stack] or numbers > new[stack])
    }

    def is_further_layer(name: str) -> bool:
        layer = _LAYER.match(name)
        return layer is not None and layer[1] in layers and layer[2] not in old[layer[1]] & new[layer[1]]

    deeper = [e for e in errors if isinstance(e, Absent | LeftOver) and all(map(is_further_layer, e.names))]
    if not deeper or 2 * len({name for error in resized for name in error.names}) <= len(match.pairs):
        return differences
    members: list[TensorDifference] = [*sorted(resized, key=lambda error: -len(error.names)), *deeper]
    first, *others = members
    keys = tuple(dict.fromkeys(key for member in members for key in member.keys))
    joined = replace(first, keys=keys).given(OfAnotherSize(others, layers))
    return [joined if each is first else each for each in differences if each not in others]


def _stacks(names: Iterable[str]) -> dict[str, set[str]]:
    stacks: dict[str, set[str]] = {}
    for layer in filter(None, map(_LAYER.match, names)):
        stacks.setdefault(layer[1], set()).add(layer[2])
    return stacks
