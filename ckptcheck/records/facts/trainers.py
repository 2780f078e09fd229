"""What a framework knows that its trainer would stop on. The files themselves are intact."""

from __future__ import annotations

from collections.abc import Sequence

from ckptcheck.records.facts import Fact


class TrainerStops(Fact):
    """A resume that a known trainer would not go on with."""

    rule = "resume-state"
    topic = "trainers"


class ResumeRefused(TrainerStops):
    """Saved state that a trainer cannot go on from under the new settings, in its framework's words."""

    cause: str
    effect: str
    advice: Sequence[str]


class OtherTuning(TrainerStops):
    """A run that trained all weights, resumed with an adapter, or the reverse."""

    wants_adapter: bool


class OtherModulesAdapted(TrainerStops):
    """An adapter's run, resumed with other target modules."""

    was: Sequence[str]
    now: Sequence[str]


class NothingToAdapt(Fact):
    """A base with none of the modules that a new adapter is to go on."""

    rule = "nothing-loads"
    topic = "trainers"
    wanted: str | Sequence[str]
    present: Sequence[str]
