"""A save that is cut up for other ranks than the new run has."""

from __future__ import annotations

from collections.abc import Mapping

from ckptcheck.records.facts import Fact


class OtherSplit(Fact):
    """`changes` has the saved and the new number, by the flags that set it."""

    rule = "resume-state"
    topic = "ranks"
    changes: Mapping[str, tuple[int, int]]
    # The framework's account of what it would do, and of how the save is cut up anew.
    effect: str
    conversion: str
