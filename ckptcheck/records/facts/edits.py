"""What a fix changes, what stands in its way, and the offer of one."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from ckptcheck.records.facts import Circumstance, Fact


class Loss(NamedTuple):
    """What follows the number, for one and for several."""

    one: str
    several: str


class PlanStep(Fact):
    """`addresses` is the rule of the difference that it deals with. `account` is the planner's own."""

    topic = "edits"
    addresses: str
    account: str

    @property
    def rule(self) -> str:
        return self.addresses


class Edited(PlanStep):
    """A change that the copy has."""

    losses: Mapping[Loss, int]


class EditRefused(PlanStep):
    """A change that cannot be made soundly."""

    advice: str | None = None


class LearnedTensorsLost(Fact):
    """Tensors that a fix would drop or rename, though they take part in what a kept layer computes."""

    rule = "unexpected-keys"
    topic = "edits"
    kind: Literal["weight parts", "adapter", "other"]
    globs: Sequence[str]


class CommandOffer(Circumstance):
    """A command that the planner accepts, and what it loses. `subjects` are files or tables."""

    topic = "edits"
    purpose: Literal["rename", "rows", "fit", "convert", "part", "grow", "reindex"]
    words: Sequence[str]
    losses: Mapping[Loss, int]
    subjects: Sequence[str] = ()


class Assumed(Circumstance):
    """The kind of conversion that a change is, and what must hold for it to keep the model."""

    topic = "edits"
    kind: str
    assumptions: Sequence[str]


class ProofOffer(Circumstance):
    """The `same` command that would bear an assumption out, and the flags that only the user can add."""

    topic = "edits"
    words: Sequence[str]
    lacks: Sequence[str]


class FitsByPosition(Circumstance):
    """The planner would accept `--by-position`, which rests on a guess."""

    topic = "edits"
