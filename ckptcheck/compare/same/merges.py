"""Whether a weight is its base plus an adapter's update, as nearly as its dtypes allow."""

from __future__ import annotations

import math
from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ckptcheck.records.sameness import rounding_of
from ckptcheck.records.values import Distance

# A merge may round the update, the sum, DoRA's scale and the result.
ROUNDINGS = 4
# What float32 sums of products may lose, as a share of the largest.
SUMMING = 1e-5
# The step between float16's least values.
SUBNORMAL = 6e-8
# How far the share of the update that arrived may be from the share that rounding leaves of it.
SHARE_MARGIN = 0.1
LEAST_SHARE = 0.5


class MergeTally:
    """Each value must be near its due. A small update hides in that margin, so its share is summed up too."""

    def __init__(self, dtypes: Collection[str], adapter_dtypes: Collection[str]) -> None:
        self._rounding = rounding_of(dtypes)
        self._of_update = max(SUMMING, rounding_of([*dtypes, *adapter_dtypes]))
        self._is_near = True
        self._update = self._moved = self._arrived = self._due = self._spread = 0.0
        self._change = self._size = self._largest = 0.0

    def add(
        self, base: NDArray[Any], exact: NDArray[Any], rounded: NDArray[Any], found: NDArray[Any]
    ) -> None:
        """Flat runs of float64: the base, the merge before and after rounding, and the copy."""
        update, moved, change = exact - base, found - base, np.abs(found - exact)
        margin = self._rounding * (np.abs(exact) + np.abs(base)) + self._of_update * np.abs(update).max()
        self._is_near &= bool((change <= ROUNDINGS * margin + SUBNORMAL).all())
        self._update += update @ update
        self._moved += moved @ moved
        self._arrived += moved @ update
        self._due += (rounded - base) @ update
        self._spread += (base * update) @ (base * update)
        self._change += change @ change
        self._size += exact @ exact
        self._largest = max(self._largest, float(change.max()))

    @property
    def is_merged(self) -> bool:
        if not self._is_near or not self._update:
            return self._is_near
        chance = 3 * self._rounding * math.sqrt(self._spread) / self._update
        share, due = self._arrived / self._update, min(self._due / self._update, 1)
        return bool(max(due - SHARE_MARGIN, LEAST_SHARE) - chance <= share <= 1 + SHARE_MARGIN + chance)

    @property
    def share(self) -> float | None:
        """How many times the update was added to the base, where that is all that happened to it."""
        if not self._update:
            return None
        share = self._arrived / self._update
        rest = self._moved - share**2 * self._update
        return float(share) if self._is_near or rest <= 0.05 * max(self._moved, self._update) else None

    @property
    def distance(self) -> Distance:
        if not math.isfinite(self._change):
            return Distance(False)
        return Distance(False, False, math.sqrt(self._change / (self._size or 1)), self._largest)
