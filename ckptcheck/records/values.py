"""What reading the numbers of a tensor shows."""

from __future__ import annotations

from typing import NamedTuple


class Summary(NamedTuple):
    nans: int = 0
    plus_infinities: int = 0
    minus_infinities: int = 0
    # The largest magnitude of a finite value.
    largest: float = 0.0
    # Only for the tensors whose rows were asked for.
    zero_rows: tuple[int, ...] = ()

    @property
    def is_finite(self) -> bool:
        return not (self.nans or self.plus_infinities or self.minus_infinities)


class Distance(NamedTuple):
    """From one tensor to another of the same shape."""

    equal: bool
    # Whether rounding to the narrower of the two dtypes accounts for all of it.
    rounded: bool = False
    # The norm of the change over the larger of the two norms, and the largest change of one value.
    # Both are None where a changed value is not finite, or where only bytes could be compared.
    relative: float | None = None
    largest: float | None = None

    @property
    def moved(self) -> bool:
        return not (self.equal or self.rounded)
