"""Encoded data as fields of ids, what is asked of them, and what a scan found."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol

from ckptcheck.records.raw_text import TextTally
from ckptcheck.records.vocabulary import Embedding, PositionLimit, Vocabulary

if TYPE_CHECKING:
    from numpy.typing import NDArray

SHOWN_PLACES = 3
KEPT_UNKNOWN_WORDS = 200

# `end` counts end tokens. The others count rows: with two start tokens, a first label that is skipped,
# padding at an edge, two pads there, and another number of labels than of inputs.
Mark = Literal["end", "doubled", "prompted", "padded", "pad-run", "uneven"]


class Block(NamedTuple):
    """Rows of one column that follow each other."""

    column: str
    # Their ids end to end, in pieces of any length. A piece is valid until the next is taken.
    ids: Iterable[NDArray[Any]]
    # The number of ids in each row; None for an unbroken stream.
    lengths: NDArray[Any] | None = None
    # The length of each sequence, where a row holds several.
    sequences: NDArray[Any] | None = None
    # The row of each value that is null, or something else than a whole number.
    nulls: Sequence[int] = ()
    # For text: the words that the vocabulary lacks.
    unknown: Counter[str] | None = None
    # For text that a tokenizer has just encoded: what its rows showed on the way.
    text: TextTally | None = None


class Chunk(Protocol):
    """A part of one file that can be read on its own, in any thread. It pickles, so any machine will do."""

    @property
    def size(self) -> int:
        """The bytes that it covers."""

    @property
    def first(self) -> int | None:
        """Its first row, or place in a stream. None where only reading the chunks before it tells."""

    def blocks(self, columns: Sequence[str], advance: Callable[[int], None]) -> Iterator[Block]:
        """A long chunk calls `advance` with the bytes that it has finished since the last call."""


@dataclass(frozen=True)
class Shard:
    """The part of a field that one file holds. The columns of a table share their chunks."""

    path: str
    split: str
    dtype: str
    chunks: Sequence[Chunk]
    # The column or dataset within the file; "" where the file is one array.
    column: str = ""
    # For class labels: turns a row into a file and a line. It is told whether the value there is null.
    locate: Callable[[Place, bool], Place] | None = None


@dataclass(frozen=True)
class Field:
    """Ids that index one vocabulary."""

    name: str
    shards: tuple[Shard, ...]
    # What a row holds. `flat` is one axis of ids, and `packed` is text that training cuts into windows.
    layout: Literal["sequences", "scalars", "flat", "packed"] = "sequences"
    # The vocabulary file that the format itself ties to this field.
    vocabulary_path: str | None = None
    # Vocabularies that were saved in the same file.
    held: tuple[Vocabulary, ...] = ()
    # The size that the vocabulary had when the data was encoded, where a log records it.
    encoded_size: int | None = None
    # The class names that were saved with it, and an id that its loader takes out.
    classes: Vocabulary | None = None
    stripped: int | None = None
    # Whether the dtype is a default, because the file has no header.
    is_dtype_assumed: bool = False
    # Set for raw text, whose words have no ids until a vocabulary gives them.
    encode: Callable[[Shard, Vocabulary], Shard] | None = None
    # Set for files of class labels. `names` is a column of class names, which no loader has numbered yet.
    label_format: Literal["", "yolo", "coco", "masks", "csv", "names", "folders"] = ""


# The origin of a limit that the user gave as a bare number.
GIVEN_NUMBER = "--field"


class Limit(NamedTuple):
    """The number of rows that a field's ids index, and where that number comes from."""

    rows: int
    origin: str


class Markers(NamedTuple):
    """The special ids to look for in the rows of a language model's inputs or labels."""

    is_labels: bool
    # Whether the model needs one label for each input.
    follows_inputs: bool
    start: int | None = None
    # Those at which generation stops; none for a model that does not generate.
    ends: tuple[int, ...] = ()
    pad: int | None = None
    # Whether the pad id has no other purpose.
    only_pads: bool = False


class Bound(NamedTuple):
    """All that a field is compared with."""

    limit: Limit
    vocabulary: Vocabulary | None = None
    embedding: Embedding | None = None
    positions: PositionLimit | None = None
    # The id that the loss skips, where the field is a loss's target.
    ignored: int | None = None
    is_classes: bool = False
    markers: Markers | None = None


class Question(NamedTuple):
    """What a scan is to find out about one column of one chunk."""

    path: str
    column: str
    rows: int
    ignored: int | None
    positions: PositionLimit | None
    # Every id is checked. For frequencies, one in this many is counted.
    every: int
    markers: Markers | None = None


class Place(NamedTuple):
    """Where something is in the data, with the ids on either side."""

    path: str
    row: int | None
    position: int = 0
    value: int = 0
    before: tuple[int, ...] = ()
    after: tuple[int, ...] = ()
    # In files of class labels: the line, counted from 1, and what else finds the place.
    line: int | None = None
    spot: str = ""


@dataclass
class Tally:
    """How often something occurs, and the first few places."""

    count: int = 0
    places: list[Place] = field(default_factory=list)

    @property
    def room(self) -> int:
        return SHOWN_PLACES - len(self.places)

    def add(self, other: Tally, start: int) -> None:
        self.count += other.count
        self.places += [
            p._replace(position=p.position + start) if p.row is None else p._replace(row=p.row + start)
            for p in other.places[: self.room]
        ]


@dataclass
class Scan:
    """The sums over the ids of a chunk, a split or a field."""

    total: int = 0
    rows: int = 0
    largest: int | None = None
    bad: Tally = field(default_factory=Tally)
    # Of the bad ids: how many are negative, and the smallest.
    negative: int = 0
    least_bad: int | None = None
    nulls: Tally = field(default_factory=Tally)
    longest: int = 0
    too_long: Tally = field(default_factory=Tally)
    ignored: int = 0
    all_ignored: Tally = field(default_factory=Tally)
    # How often each valid id occurs, and whether that was counted from a sample.
    counts: NDArray[Any] | None = None
    is_sampled: bool = False
    # The valid ids past the end of `counts`, which a lock keeps only for the smallest.
    uncounted: int = 0
    # For text: the number of words that the vocabulary lacks, and the commonest.
    unknown: int = 0
    unknown_words: Counter[str] = field(default_factory=Counter)
    text: TextTally | None = None
    marks: dict[Mark, Tally] = field(default_factory=dict)

    def marked(self, mark: Mark) -> Tally:
        return self.marks.get(mark, Tally())

    def add(self, other: Scan, start: int = 0) -> None:
        """`start` is the row, or the place in a stream, from which the other's places count."""
        self.total += other.total
        self.rows += other.rows
        self.negative += other.negative
        self.uncounted += other.uncounted
        self.ignored += other.ignored
        self.unknown += other.unknown
        self.longest = max(self.longest, other.longest)
        self.largest = max((n for n in (self.largest, other.largest) if n is not None), default=None)
        self.least_bad = min((n for n in (self.least_bad, other.least_bad) if n is not None), default=None)
        self.is_sampled |= other.is_sampled
        for name in ("bad", "nulls", "too_long", "all_ignored"):
            getattr(self, name).add(getattr(other, name), start)
        for mark, tally in other.marks.items():
            self.marks.setdefault(mark, Tally()).add(tally, start)
        if other.counts is not None:
            self._add_counts(other.counts)
        if other.text:
            self.text = self.text or TextTally()
            self.text.add(other.text)
        if other.unknown_words:
            commonest = (self.unknown_words + other.unknown_words).most_common(KEPT_UNKNOWN_WORDS)
            self.unknown_words = Counter(dict(commonest))

    def _add_counts(self, counts: NDArray[Any]) -> None:
        if self.counts is None:
            self.counts = counts
            return
        kept = min(len(self.counts), len(counts))
        self.uncounted += int(self.counts[kept:].sum()) + int(counts[kept:].sum())
        self.counts = self.counts[:kept] + counts[:kept]


class Scanned(NamedTuple):
    """A field, what it was set against, and what was found in each split."""

    field: Field
    bound: Bound
    splits: Mapping[str, Scan]

    @property
    def whole(self) -> Scan:
        total = Scan()
        for scan in self.splits.values():
            total.add(scan)
        return total
