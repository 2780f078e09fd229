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
