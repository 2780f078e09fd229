"""Whether two models' outputs are further apart than rounding explains, and where that starts."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ckptcheck.records.checkpoint import Shape
from ckptcheck.records.facts import Fact

# Of the largest value: what float32 sums in another order may give in any model.
LEAST_TOLERANCE = 5e-5
# The noise is one draw, and another may be this many times as large.
NOISE_MARGIN = 4


class ModuleError(NamedTuple):
    """One call of a module of NEW, beside its counterpart. Each is a share of OLD's largest value there."""

    name: str
    error: float
    noise: float
    # The error of its first argument, where that can be compared.
    given: float | None

    @property
    def tolerance(self) -> float:
        return max(LEAST_TOLERANCE, NOISE_MARGIN * self.noise)


class OutputChange(NamedTuple):
    name: str
    old_shape: Shape
    new_shape: Shape
    largest: float
    # None where the shapes differ, or only one side has values that are not finite.
    change: float | None
    noise: float

    @property
    def tolerance(self) -> float:
        return max(LEAST_TOLERANCE * self.largest, NOISE_MARGIN * self.noise)

    @property
    def differs(self) -> bool:
        return self.change is None or self.change > self.tolerance


class ModelRuns(NamedTuple):
    # NEW's class.
    model: str
    # In the order in which they return.
    modules: Sequence[ModuleError]
    outputs: Sequence[OutputChange]


class OutputsDiffer(Fact):
    rule = "outputs-differ"
    old: str
    runs: ModelRuns
    output: OutputChange
    # None where every module agrees, so that the difference is in the model's own `forward`.
    astray: ModuleError | None


def output_differences(old: str, new: str, runs: ModelRuns) -> Iterator[Fact]:
    if output := next((output for output in runs.outputs if output.differs), None):
        astray = next((module for module in runs.modules if module.error > module.tolerance), None)
        yield OutputsDiffer(new, old, runs, output, astray)
