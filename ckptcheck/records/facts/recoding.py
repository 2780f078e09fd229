"""What going over to another vocabulary does to a field of ids, and what stands in its way."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ckptcheck.records.facts import Fact


class TokenUse(NamedTuple):
    id: int
    # None for an id that the code keeps for itself.
    token: str | None
    times: int


class OtherMarks(NamedTuple):
    """What marks a piece of a word in each vocabulary; None where it holds words."""

    present: str | None
    wanted: str | None


class OtherPieces(NamedTuple):
    """How many pieces only one of two subword vocabularies has."""

    differing: int


class FieldRecoding(Fact):
    """`present` and `wanted` are the paths of the two vocabularies."""

    rule = "data-vocab"
    topic = "recoding"
    field: str
    present: str
    wanted: str


class CutDifferently(FieldRecoding):
    """The vocabularies cut text in different ways, so that no map of ids can be right."""

    sign: OtherMarks | OtherPieces


class PastPresentVocabulary(FieldRecoding):
    """Ids that the vocabulary which is said to have encoded them does not have."""

    rule = "id-out-of-range"
    ids: int
    size: int


class NoCounterpart(FieldRecoding):
    """Tokens in use that the wanted vocabulary lacks, and that cannot become its unknown token."""

    tokens: Sequence[TokenUse]


class MostlyUnknown(FieldRecoding):
    """So much of the text would become unknown that the copy would be of no use."""

    share: float


class UnknownPieces(FieldRecoding):
    """More pieces become unknown than text that was cut with the same subword codes would have."""

    share: float


class Recoded(FieldRecoding):
    """A field that goes over, and what it loses."""

    # Those that become unknown, the commonest first.
    unknown: Sequence[TokenUse]
    # The tokens of the text, without padding and end tokens.
    total: int
    unknown_before: int
