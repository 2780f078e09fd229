"""Weight norm and spectral norm, as torch's hooks and its parametrizations name their parts."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping

from ckptcheck.conversions.base import (
    BothSides,
    Compound,
    Conversion,
    LoraSettings,
    Weight,
    Weights,
    replaced,
)
from ckptcheck.conversions.formulas import Block, Values, at_once, row_by_row, widened
from ckptcheck.records.facts.edits import Loss

_HOOKED = re.compile(r"(?P<layer>(.*\.)?)(?P<own>weight\w*)_(v|orig)")
_PARAMETRIZED = re.compile(r"(?P<layer>(.*\.)?)parametrizations\.(?P<own>\w+)\.original1?")
_POWER_ITERATIONS = 15


class WeightNorm(Compound):
    """The weight is `direction`, stretched to `length` over the axes on which that has one value."""

    spellings = (
        {"direction": "{}_v", "length": "{}_g"},
        {"direction": "parametrizations.{}.original1", "length": "parametrizations.{}.original0"},
    )
    applying = Conversion("fold", "weight norm where the model has none", "fold the weight norm of")
    undoing = Conversion("fold", "no weight norm where the model has it", "add weight norm to")

    def is_sound(self) -> bool:
        length = self.parts["length"].shape
        fits = len(length) == len(self.shape) and len(self._axes()) >= len(length) - 1
        return not length or (fits and all(a in (1, b) for a, b in zip(length, self.shape, strict=True)))

    def apply(self, parts: Mapping[str, Values], lora: LoraSettings) -> Values:
        def folded(direction: Block, length: Block) -> Block:
            direction = widened(direction)
            return direction * (widened(length) / self._norms(direction))

        how = at_once if 0 in self._axes() else row_by_row
        return how(self.shape, folded, parts["direction"], parts["length"])

    def undo(self, weight: Values) -> Mapping[str, Values]:
        def direction(block: Block) -> Block:
            # Zeros have no direction, and torch would divide by their norm. Any other serves.
            return widened(block) + (self._norms(block) == 0)

        how = at_once if 0 in self._axes() else row_by_row
        length = how(self.parts["length"].shape, self._norms, weight)
        return {"direction": how(self.shape, direction, weight), "length": length}

    def _axes(self) -> tuple[int, ...]:
        length = self.parts["length"].shape or (1,) * len(self.shape)
        return tuple(axis for axis, size in enumerate(length) if size == 1)

    def _norms(self, block: Block) -> Block:
        return (widened(block) ** 2).sum(self._axes(), keepdims=True) ** 0.5


class SpectralNorm(Compound):
    """The weight is `original` over u·Wv, the stored estimate of its largest singular value."""

    spellings = (
        {"original": "{}_orig", "u": "{}_u", "v": "{}_v"},
        {
            "original": "parametrizations.{}.original",
            "u": "parametrizations.{}.0._u",
            "v": "parametrizations.{}.0._v",
        },
    )
    applying = Conversion("fold", "spectral norm where the model has none", "fold the spectral norm of")
    undoing = Conversion(
        "fold",
        "no spectral norm where the model has it",
        "add spectral norm to",
        loss=Loss("weight is rescaled once training starts", "weights are rescaled once training starts"),
    )

    def is_sound(self) -> bool:
        u, v = self.parts["u"].shape, self.parts["v"].shape
        return len(u) == len(v) == 1 and bool(self._axes()) and u[0] * v[0] == math.prod(self.shape) > 0

    def apply(self, parts: Mapping[str, Values], lora: LoraSettings) -> Values:
        def folded(original: Block, u: Block, v: Block) -> Block:
            original, u, v = map(widened, (original, u, v))
            images = [_matrix(original, axis) @ v for axis in self._axes()]
            # Where both axes fit, the right one shows: u was computed as the direction of Wv.
            image = next((each for each in images if u @ each > 0.9 * _length(each)), images[0])
            return original / (u @ image)

        return at_once(self.shape, folded, parts["original"], parts["u"], parts["v"])

    def undo(self, weight: Values) -> Mapping[str, Values]:
        return {
            "original": weight,
            "u": at_once(self.parts["u"].shape, lambda block: self._vectors(block)[0], weight),
            "v": at_once(self.parts["v"].shape, lambda block: self._vectors(block)[1], weight),
        }

    def _axes(self) -> list[int]:
        """Those that may hold the outputs. A transposed convolution has them on its second."""
        sizes = self.shape[: 2 if len(self.shape) > 2 else 1]
        return [axis for axis, size in enumerate(sizes) if (size,) == self.parts["u"].shape]

    def _vectors(self, block: Block) -> tuple[Block, Block]:
        """Such that u·Wv is 1, which leaves the weight as it is in eval mode."""
        import numpy as np

        block = widened(block)
        if len(self._axes()) > 1:
            # Only the filters from a channel to itself are in the same place on either axis.
            block = block * np.eye(len(block), dtype=block.dtype).reshape(
                *block.shape[:2], *[1] * (block.ndim - 2)
            )
        matrix = _matrix(block, self._axes()[0])
        u = np.zeros(len(matrix), matrix.dtype)
        u[(matrix**2).sum(1).argmax()] = 1
        for _ in range(_POWER_ITERATIONS):
            u = matrix @ (u @ matrix)
            u /= _length(u)
        v = u @ matrix
        return u, v / (v @ v)


def _matrix(block: Block, axis: int) -> Block:
    return block.swapaxes(0, axis).reshape(block.shape[axis], -1)


def _length(vector: Block) -> Block:
    return (vector @ vector) ** 0.5


def join(weights: Weights, sides: BothSides) -> Weights:
    joined: dict[str, Weight] = {}
    for name in weights:
        if not name.endswith(("_v", "_orig", "original", "original1")):
            continue
        found = _HOOKED.fullmatch(name) or _PARAMETRIZED.fullmatch(name)
        if not found or found["layer"] + found["own"] in weights:
            continue
        for kind in (WeightNorm, SpectralNorm):
            for spelling in kind.spellings:
                names = {role: found["layer"] + part.format(found["own"]) for role, part in spelling.items()}
                if all(part in weights for part in names.values()):
                    parts = {role: weights[part] for role, part in names.items()}
                    weight = kind(next(iter(parts.values())).shape, parts)
                    joined |= {found["layer"] + found["own"]: weight} if weight.is_sound() else {}
    return replaced(weights, joined)
