"""What can keep a run from going on as it was meant to."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY
from typing import Any, Literal

from ckptcheck.records.checkpoint import Shape
from ckptcheck.records.facts import Fact


class ResumeFact(Fact):
    """Something about the state that a resume restores beside the weights."""

    rule = "resume-state"
    _: KW_ONLY
    # How the trainer of a command is told to start from the weights alone, where there is a command.
    weights_alone: str | None = None


class StateAbsent(ResumeFact):
    """`lacks` gives each absent part, with what the trainer does without it."""

    lacks: Sequence[tuple[str, str]]


class ComponentChanged(ResumeFact):
    """An optimizer or a loss that the trainer asserts to be the saved one."""

    trainer: str
    component: str
    was: str
    now: str


class OtherOptimizer(ResumeFact):
    """Saved state that lacks what the new optimizer reads."""

    model: str
    was: str
    now: str


class OtherGroups(ResumeFact):
    """For each optimizer of either side, the number of parameters in each of its groups."""

    model: str
    was: Sequence[Sequence[int]]
    now: Sequence[Sequence[int]]


class MomentsOutOfOrder(ResumeFact):
    """For each parameter whose moments have another shape: its number, that shape, and its own."""

    model: str
    wrong: Sequence[tuple[int, Shape | None, Shape | None]]


class ParametersSwapped(ResumeFact):
    """Parameters of one shape that the model creates in another order."""

    model: str
    first: str


class StrayMoments(ResumeFact):
    """Moments of shapes that no weight has."""

    shapes: Sequence[Shape]


class MomentsOfAllowed(ResumeFact):
    """`--allow` lets the weights differ, and leaves the optimizer with the old ones' moments."""


class ScheduleEnded(ResumeFact):
    """A torch scheduler at the last step, which it keeps under the name `entry`."""

    entry: str
    step: int
    end: int


class RunEnded(ResumeFact):
    """A checkpoint at or past the run's end. Unless `is_stated`, only the saved run's length is known."""

    unit: Literal["step", "epoch"]
    done: int
    end: float
    is_stated: bool = True


class RateIsZero(ResumeFact):
    """A saved learning rate of 0, which the trainer would keep."""


class RateOverridden(ResumeFact):
    """A new learning rate that the saved state replaces."""

    wanted: float
    saved: float
    initial: float | None


class OtherRanks(ResumeFact):
    """Optimizer state that is split among another number of ranks."""

    was: int | None
    now: int | None


class OtherBatches(ResumeFact):
    """Changed settings by which the trainer counts the batches that it has seen."""

    trainer: str
    changes: Mapping[str, tuple[Any, Any]]


class ResumeSummary(ResumeFact):
    """How a healthy resume goes on. `saved_rates` is empty where the new rate holds."""

    trainer: str
    step: int | None
    saved_rates: Sequence[float]
    new_rate: float | None
    steps_left: int | None


class OptimizerRefused(ResumeFact):
    """An optimizer's `load_state_dict` that raised in a dry run, as its groups are not the saved ones."""

    topic = "trainers"
    # The sizes of the saved groups and of the script's. An optimizer may have a loader that does not tell.
    groups: tuple[Sequence[int], Sequence[int]] | None
