"""Find the tensors whose rows or columns make up another tensor, from a hash of each line.

One search covers transposes, permutations, splits and fusions, and any mixture of them.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ckptcheck.records.checkpoint import Shape
from ckptcheck.records.sameness import Cut, How, TensorPair

# Shorter lines of a stack, such as the rows of a kernel, are too many and too often alike.
MIN_STACKED_WIDTH = 8

Hashes = Mapping[Cut, NDArray[Any]]


class Assembly(NamedTuple):
    """Each line of `whole` is one line of one part. For each part: where its lines are in the whole."""

    whole: Cut
    parts: dict[Cut, NDArray[Any]]

    def pair(self, is_whole_new: bool) -> TensorPair:
        whole, parts = (self.whole.name,), tuple(part.name for part in self.parts)
        changes: list[How] = []
        if len(parts) > 1:
            changes.append("fused" if is_whole_new else "split")
        if any((np.diff(places) != 1).any() for places in self.parts.values()):
            changes.append("permuted")
        if any(part.is_by_column != self.whole.is_by_column for part in self.parts):
            changes.append("transposed")
        how, *also = changes or ["reshaped"]
        old, new = (parts, whole) if is_whole_new else (whole, parts)
        return TensorPair(old, new, how, tuple(also))


def cuts_of(name: str, shape: Shape) -> list[Cut]:
    """The ways to see a tensor as lines: its rows and its columns, and those of each matrix of a stack."""
    axes = [axis for axis, size in enumerate(shape) if size > 1]
    if len(axes) < 2 or not math.prod(shape):
        return []
    cuts = [Cut(name, shape, axis) for axis in axes[:2]]
    if len(shape) == len(axes) == 3:
        stacked = (Cut(name, shape, axis, is_stacked=True) for axis in (1, 2))
        cuts += [cut for cut in stacked if cut.width >= MIN_STACKED_WIDTH]
    return cuts


def assemblies(wholes: Hashes, parts: Hashes) -> Iterator[Assembly]:
    """No tensor is in two of them."""
    if not parts:
        return
    index = _LineIndex(parts)
    done: set[str] = set()
    used: set[str] = set()
    for whole, hashes in wholes.items():
        if whole.name not in done and (found := index.cover(whole, hashes, used)):
            done.add(whole.name)
            used.update(part.name for part in found)
            yield Assembly(whole, dict(sorted(found.items(), key=lambda item: item[1].min())))


class _LineIndex:
    def __init__(self, parts: Hashes) -> None:
        self._parts, self._cuts = parts, list(parts)
        every = np.concatenate(list(parts.values()))
        order = np.argsort(every, kind="stable")
        self._hashes = every[order]
        self._owners = np.repeat(np.arange(len(parts), dtype=np.int32), [cut.lines for cut in parts])[order]

    def cover(self, whole: Cut, hashes: NDArray[Any], used: set[str]) -> dict[Cut, NDArray[Any]] | None:
        first, end = (np.searchsorted(self._hashes, hashes, side) for side in ("left", "right"))
        if (first == end).any():
            return None
        free = _FreeLines(hashes)
        found: dict[Cut, NDArray[Any]] = {}
        names: set[str] = set()
        # A line that few tensors have says most about where it came from. A row of zeros says nothing.
        waiting = np.argsort(end - first, kind="stable")
        while len(waiting):
            line = waiting[0]
            for part in self._holders(first[line], end[line], used, names):
                if part.width == whole.width and (places := free.take(self._parts[part])) is not None:
                    found[part] = places
                    names.add(part.name)
                    break
            else:
                return None
            waiting = waiting[~free.is_taken[waiting]]
        return found

    def _holders(self, first: int, end: int, *excluded: Collection[str]) -> Iterator[Cut]:
        for owner in np.unique(self._owners[first:end]).tolist():
            if not any(self._cuts[owner].name in names for names in excluded):
                yield self._cuts[owner]


class _FreeLines:
    """The lines of a whole that no part has claimed. Equal lines are handed out in their order."""

    def __init__(self, hashes: NDArray[Any]) -> None:
        self._order = np.argsort(hashes, kind="stable")
        self._sorted = hashes[self._order]
        # At the first of each run of equal hashes, how many of the run are taken.
        self._taken = np.zeros(len(hashes) + 1, np.int64)
        self.is_taken = np.zeros(len(hashes), bool)

    def take(self, hashes: NDArray[Any]) -> NDArray[Any] | None:
        """The places of all these lines, or None where one has no free place."""
        order = np.argsort(hashes, kind="stable")
        wanted = hashes[order]
        runs = np.searchsorted(self._sorted, wanted)
        slots = runs + self._taken[runs] + np.arange(len(wanted)) - np.searchsorted(wanted, wanted)
        if slots.max() >= len(self._sorted) or (self._sorted[slots] != wanted).any():
            return None
        np.add.at(self._taken, runs, 1)
        places = np.empty(len(hashes), np.int64)
        places[order] = self._order[slots]
        self.is_taken[places] = True
        return places
