"""A LoRA file that was trained on another model."""

from __future__ import annotations

from collections.abc import Mapping

from ckptcheck.records.checkpoint import Shape
from ckptcheck.records.facts import Fact


class LoraOfOtherBase(Fact):
    """`shapes` has the saved and the needed shape of each misfit. `absent` counts modules with no layer."""

    rule = "shape-mismatch"
    topic = "lora"
    base: str
    shapes: Mapping[str, tuple[Shape, Shape]]
    absent: int
    # The name of the first misfit's dimension, where it is known.
    dimension: str | None


class BaseHasOtherValues(Fact):
    """`path` is a base on which an adapter loads. `keys` are its tensors that differ from `trained_on`'s."""

    rule = "values-moved"
    topic = "lora"
    trained_on: str
    compared: int
