"""What every conversion is written with."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any, Literal, NamedTuple

from ckptcheck.conventions.general import Conventions
from ckptcheck.conversions.formulas import Formula, Values
from ckptcheck.records.checkpoint import Shape, Tensor
from ckptcheck.records.facts.edits import Loss
from ckptcheck.records.model import Model

ConversionKind = Literal["transpose", "reshape", "fold", "merge", "split", "fuse", "interpolate", "channels"]
# A scale or a packing would have to be converted with any other dtype.
PLAIN_FLOATS = ("float16", "bfloat16", "float32", "float64")


class Conversion(NamedTuple):
    """Its own account of itself. Only `kind` decides anything."""

    kind: ConversionKind
    # What follows "the checkpoint has", and what the fix does about it.
    difference: str
    change: str
    assumption: str | None = None
    loss: Loss | None = None


class Unconvertible(Exception):
    """The conversion is the right one, and something that it needs is not known."""

    def __init__(self, obstacle: str, advice: str) -> None:
        super().__init__(obstacle)
        self.advice = advice


class LoraSettings(NamedTuple):
    """What no tensor records: PEFT's config, and the scale that the user gave in place of its own."""

    config: Mapping[str, Any] | None = None
    scale: float | None = None


class Weight:
    """What a layer computes with, where that is stored as one tensor."""

    def __init__(self, name: str, tensor: Tensor) -> None:
        self.name, self.tensor, self.shape = name, tensor, tensor.shape

    def stored(self) -> dict[str, Tensor]:
        return {self.name: self.tensor}

    def conversions(self, undoing: bool) -> Iterator[Conversion]:
        return iter(())

    def read(self, lora: LoraSettings) -> Values:
        return self.tensor

    def written(self, values: Values) -> dict[str, Values]:
        return {self.name: values}


class Compound(Weight):
    """A weight that is stored in parts, each with a role. It goes by the name and dtype of the first."""

    applying: Conversion
    # None where the parts cannot be worked out from the weight.
    undoing: Conversion | None = None

    def __init__(self, shape: Shape, parts: Mapping[str, Weight]) -> None:
        first = next(iter(parts.values()))
        super().__init__(first.name, Tensor(shape, first.tensor.dtype))
        self.parts = parts

    def apply(self, parts: Mapping[str, Values], lora: LoraSettings) -> Values:
        raise NotImplementedError

    def undo(self, weight: Values) -> Mapping[str, Values]:
        raise NotImplementedError

    def stored(self) -> dict[str, Tensor]:
        return {name: tensor for part in self.parts.values() for name, tensor in part.stored().items()}

    def conversions(self, undoing: bool) -> Iterator[Conversion]:
        for part in self.parts.values():
            yield from part.conversions(undoing)
        yield self.undoing if undoing and self.undoing else self.applying

    def read(self, lora: LoraSettings) -> Values:
        return self.apply({role: part.read(lora) for role, part in self.parts.items()}, lora)

    def written(self, values: Values) -> dict[str, Values]:
        made = (self.parts[role].written(part) for role, part in self.undo(values).items())
        return {name: each for part in made for name, each in part.items()}


class Adaptation(NamedTuple):
    """Gives a weight the model's shape."""

    conversion: Conversion
    # May raise `Unconvertible`.
    apply: Callable[[Values], Formula]
    # Whether it only moves numbers, so that an optimizer's moments can move alike.
    only_moves: bool = False
    # The size that it changes, and what a saved setting becomes, given its name and value.
    sizes: tuple[int, int] | None = None
    setting: Callable[[str, int], int] | None = None


class Transfer(NamedTuple):
    """A weight of the checkpoint, on its way to the model's."""

    old: Weight
    new: Weight
    adaptation: Adaptation | None = None

    @property
    def conversions(self) -> list[Conversion]:
        between = [self.adaptation.conversion] if self.adaptation else []
        return list(dict.fromkeys([*self.old.conversions(False), *between, *self.new.conversions(True)]))

    @property
    def regroups(self) -> bool:
        """Whether the model has other parameters for it than the checkpoint."""
        return isinstance(self.old, Compound) or isinstance(self.new, Compound)

    def results(self, lora: LoraSettings) -> dict[str, Values]:
        """By the model's names."""
        values = self.old.read(lora)
        return self.new.written(self.adaptation.apply(values) if self.adaptation else values)


class BothSides(NamedTuple):
    """What a conversion may look at, beyond the weight in question."""

    conventions: Conventions
    model: Model
    old: Mapping[str, Tensor]
    new: Mapping[str, Tensor]


Weights = dict[str, Weight]


def weights_of(tensors: Mapping[str, Tensor]) -> Weights:
    return {name: Weight(name, tensor) for name, tensor in tensors.items()}


def replaced(weights: Weights, joined: Mapping[str, Weight]) -> Weights:
    """With each joined weight under its new name, in the place of its parts."""
    if not joined:
        return weights
    homes = {stored: name for name, weight in joined.items() for stored in weight.stored()}
    names = (homes.get(weight.name, name) for name, weight in weights.items())
    return {name: joined.get(name) or weights[name] for name in names}
