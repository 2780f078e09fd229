"""What can be wrong with raw text, or with the template that renders it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ckptcheck.records.facts import Circumstance, Fact
from ckptcheck.records.raw_text import FlawedRows, Recipe, TextTally


class NoTemplate(Fact):
    """Chats, and a tokenizer with no template for them. `path` is the tokenizer's folder."""

    rule = "chat-template"
    data: str
    count: int


class TemplateSyntax(Fact):
    """A template that Jinja cannot parse."""

    rule = "chat-template"
    error: str
    count: int


class NoGenerationBlocks(Fact):
    """A template that does not mark the answers, for a trainer that is to train only those."""

    rule = "chat-template"
    count: int


class TextRows(Fact):
    """Some of the rows. `path` is the file of the first."""

    topic = "raw_text"
    rows: FlawedRows
    tally: TextTally
    recipe: Recipe


class TemplateRows(TextRows):
    """Rows that the template does not render as they were meant."""

    rule = "chat-template"
    topic = "chat_template"


class RefusedRows(TemplateRows):
    """The template raises an error."""


class DroppedParts(TemplateRows):
    """A message or a call of a tool is not in the rendered text."""


class ForeignRoles(TemplateRows):
    """Roles such as `human` or `User` reach the template as they are."""


class UnreadableRows(TextRows):
    """Lines that hold no record."""

    rule = "broken-file"


class IncompleteRows(TextRows):
    """Records that lack what the others have."""

    rule = "broken-file"


class UnansweredRows(TextRows):
    """Rows with no token to train on, however long they may be."""

    rule = "ignored-labels"


class EmptyAnswers(TextRows):
    """Rows that teach only to stop."""

    rule = "ignored-labels"


class AnswersCutOff(TextRows):
    """Rows that cutting leaves with no token to train on."""

    rule = "ignored-labels"


class AnswersCutShort(TextRows):
    """Rows that lose a part of their answer, or its end token."""

    rule = "too-long"


class LongRowsLeftOut(TextRows):
    """Rows that the trainer drops for their length."""

    rule = "too-long"


class StartTwice(TextRows):
    """Rows that begin with two start tokens."""

    rule = "special-token"
    token: str


class EndOutsideMask(TextRows):
    """Answers whose end token carries no loss."""

    rule = "special-token"


class EndIsNoStop(TextRows):
    """Answers that end in none of the tokens at which generation stops."""

    rule = "special-token"
    stops: Sequence[str]


class MarkersInPieces(Fact):
    """Markers that the tokenizer lacks, each with the number of its pieces. `path` is the tokenizer."""

    rule = "special-token"
    topic = "raw_text"
    pieces: Mapping[str, int]
    count: int


class ForeignTemplate(Fact):
    """A template of whose markers the tokenizer has none."""

    rule = "special-token"
    topic = "raw_text"
    tokenizer: str
    markers: Sequence[str]


class OtherLayout(Fact):
    """Rows in a layout that the trainer does not take. `wanted` has the columns of each that it does."""

    rule = "broken-file"
    topic = "raw_text"
    # Its columns.
    columns: Sequence[str]
    trainer: str
    wanted: Sequence[Sequence[str]]


class Approximated(Circumstance):
    """The trainer's own encoding may differ from the one that showed the fact."""

    topic = "raw_text"
    trainer: str
    how: str
