"""How far a model's shapes are from the checkpoint's."""

from __future__ import annotations

import re
from fnmatch import fnmatchcase
from typing import Any, Dict, Sequence, Tuple

from ..describe import described

Shapes = Dict[str, Tuple[int, ...]]
# A tensor and one of its axes. The axis is ALL_OF_IT where it is on one side only, or has another rank.
Place = Tuple[str, int]
ALL_OF_IT = -1
# In place of an axis: the number of layers that the start of a name is followed by.
LAYERS = -2

_NUMBER = re.compile(r"\d+")


class Goal:
    """`wanted` has the checkpoint's tensors under the names by which they reach the model."""

    def __init__(self, wanted: Shapes, is_strict: bool, allowed: Sequence[str] = ()) -> None:
        self.wanted, self._is_strict, self._allowed = wanted, is_strict, allowed
        self._kinds = set(map(_kind, wanted))
        self.sizes = sizes(wanted)

    def misfits(self, shapes: Shapes, built: Shapes) -> set[Place]:
        """A lenient load passes over parts that only one side has. `built` is the script's own model."""
        shared = self._kinds.intersection(map(_kind, built))
        places = set()
        for name in shapes.keys() | self.wanted.keys():
            own, saved = shapes.get(name), self.wanted.get(name)
            if own == saved or any(name == glob or fnmatchcase(name, glob) for glob in self._allowed):
                continue
            if own is None or saved is None:
                if self._is_strict or _kind(name) in shared:
                    places.add((name, ALL_OF_IT))
            elif len(own) != len(saved):
                places.add((name, ALL_OF_IT))
            else:
                places.update((name, axis) for axis in range(len(own)) if own[axis] != saved[axis])
        return places

    def shown(self, shapes: Shapes) -> Shapes:
        """Without the new parts that a lenient load passes over."""
        return {
            name: shape for name, shape in shapes.items() if self._is_strict or _kind(name) in self._kinds
        }

    def cost(self, misfits: set[Place]) -> int:
        """A layer of the wrong width is nearer than no layer."""
        return sum(
            1 + len(self.wanted.get(name, (0, 0))) if axis == ALL_OF_IT else 1 for name, axis in misfits
        )


def shapes_of(model: Any) -> Shapes:
    entries = ((name, described(each)) for name, each in model.state_dict(keep_vars=True).items())
    return {name: tuple(entry[0]) for name, entry in entries if entry}


def sizes(shapes: Shapes) -> dict[Place, int]:
    """Each length of an axis, and of a stack of layers."""
    found = {(name, axis): size for name, shape in shapes.items() for axis, size in enumerate(shape)}
    stacks: dict[str, set[str]] = {}
    for name in shapes:
        for number in _NUMBER.finditer(name):
            stacks.setdefault(name[: number.start()], set()).add(number.group())
    found.update(((start, LAYERS), len(numbers)) for start, numbers in stacks.items())
    return found


def _kind(name: str) -> str:
    return _NUMBER.sub("#", name)
