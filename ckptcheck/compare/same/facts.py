"""The ways in which a copy is not the model that it was made from."""

from __future__ import annotations

from collections.abc import Sequence

from ckptcheck.records.checkpoint import Checkpoint
from ckptcheck.records.facts import Fact
from ckptcheck.records.sameness import TensorPair


class CopyDifference(Fact):
    rule = "values-moved"
    topic = "sameness"
    old: Checkpoint
    new: Checkpoint
    pairs: Sequence[TensorPair]


class NumbersChanged(CopyDifference):
    """Tensors on both sides, with other numbers."""


class NumbersLost(CopyDifference):
    """Tensors whose numbers are nowhere in the copy."""


class NumbersAdded(CopyDifference):
    """Tensors of the copy whose numbers are nowhere in the original."""


class NumbersMisplaced(CopyDifference):
    """Numbers that are intact, under another tensor's name."""


class LayoutChanged(CopyDifference):
    """Another layout under the same name and config, so the same code will read it."""


class NumbersAllowed(CopyDifference):
    """Any of the others, where `--allow` names them."""
