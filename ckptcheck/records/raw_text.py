"""Text that is not yet encoded: how a trainer prepares its rows, and what doing so shows."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, get_args

SHOWN_ROWS = 3
# Text may hold any number of things that look like markers.
MAX_MARKERS = 200
SHAREGPT_ROLES = {"human": "user", "gpt": "assistant"}

# Where a record has the columns of several, the first is taken.
Layout = Literal["chosen and rejected", "prompt and completion", "messages", "ShareGPT", "Alpaca", "text"]
# What becomes of a row that is too long. `share` shortens the prompt and the answer of its last turn.
Cut = Literal["keep start", "keep end", "share", "drop", "none"]
RowFlaw = Literal[
    "not a record",
    "incomplete",
    "no template",
    "refused",
    "part dropped",
    "foreign roles",
    "media",
    "no answer",
    "empty answer",
    "answer cut off",
    "answer cut short",
    "left out",
    "doubled start",
    "end not trained",
    "end is no stop",
]


class ChatTemplate(NamedTuple):
    path: str
    text: str


class Recipe(NamedTuple):
    """How a trainer turns rows into ids and labels. The defaults are those of `vocab`."""

    max_length: int | None = None
    cut: Cut = "keep start"
    # Whether only the answers carry loss: in a chat, and in a prompt with its completion.
    masks_chats: bool = True
    masks_prompts: bool = True
    # Whether a completion is masked as a chat too.
    masks_twice: bool = False
    # Whether a chat is masked only by its template's generation blocks.
    needs_blocks: bool = False
    # In place of the model's own.
    template: ChatTemplate | None = None
    # For a model that has none.
    spare_template: ChatTemplate | None = None
    end_token: str | None = None
    added_tokens: tuple[str, ...] = ()
    layouts: tuple[Layout, ...] = get_args(Layout)
    # The usual name of each column and role that the data calls otherwise.
    columns: Mapping[str, str] = {}
    roles: Mapping[str, str] = SHAREGPT_ROLES
    # Who cuts in this way, and the setting that gives the length.
    trainer: str = "TRL"
    length_setting: str = "--max-length"


class TextPlan(NamedTuple):
    """What a training command does with one of its data sets."""

    recipe: Recipe
    # How the trainer's own encoding may differ from the recipe's, where it may.
    approximation: str = ""
    # Whether the trainer has a template of its own, for which another only stands in.
    has_own_template: bool = False
    # Whether it encodes the data set's other splits too.
    evaluates: bool = True


class RowPlace(NamedTuple):
    """Rows count from 0, and lines from 1. A table has no lines."""

    path: str
    row: int
    line: int | None
    remark: str = ""


@dataclass
class FlawedRows:
    count: int = 0
    first: list[RowPlace] = field(default_factory=list)


@dataclass
class TextTally:
    """The sums over some rows. Each part's places count from its own start, until it is added."""

    # By file.
    rows: Counter[str] = field(default_factory=Counter)
    lines: Counter[str] = field(default_factory=Counter)
    # After cutting.
    tokens: int = 0
    trained_tokens: int = 0
    # How many rows have each length, before cutting.
    lengths: Counter[int] = field(default_factory=Counter)
    flaws: dict[RowFlaw, FlawedRows] = field(default_factory=dict)
    # How many rows hold each marker that is no token.
    markers: Counter[str] = field(default_factory=Counter)

    @property
    def encoded_rows(self) -> int:
        return self.lengths.total()

    def note(self, flaw: RowFlaw, place: RowPlace) -> None:
        rows = self.flaws.setdefault(flaw, FlawedRows())
        rows.count += 1
        if len(rows.first) < SHOWN_ROWS:
            rows.first.append(place)

    def add(self, later: TextTally) -> None:
        for flaw, more in later.flaws.items():
            rows = self.flaws.setdefault(flaw, FlawedRows())
            rows.count += more.count
            for path, row, line, remark in more.first[: SHOWN_ROWS - len(rows.first)]:
                moved = None if line is None else line + self.lines[path]
                rows.first.append(RowPlace(path, row + self.rows[path], moved, remark))
        self.rows += later.rows
        self.lines += later.lines
        self.tokens += later.tokens
        self.trained_tokens += later.trained_tokens
        self.lengths += later.lengths
        self.markers = Counter(dict((self.markers + later.markers).most_common(MAX_MARKERS)))

    def length_for(self, percent: int) -> int:
        """The least length that so many of the rows fit in."""
        seen, wanted = 0, percent * self.encoded_rows
        for length in sorted(self.lengths):
            seen += self.lengths[length]
            if 100 * seen >= wanted:
                return length
        return 0
