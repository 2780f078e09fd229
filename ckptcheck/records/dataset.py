"""Encoded data as fields of ids, and what a scan of one field found."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from ckptcheck.records.checkpoint import Checkpoint


class Chunk(Protocol):
    """A part of one shard that can be read on its own, in any thread."""

    @property
    def first(self) -> int:
        """The place of its first id among all the ids of the shard."""

    def ids(self) -> NDArray[Any]:
        """Its ids, flat."""


@dataclass(frozen=True)
class Shard:
    """The part of a field that one file holds."""

    path: str
    split: str
    dtype: str
    total: int
    chunks: Sequence[Chunk]
    # The length of each sequence; None for one unbroken stream.
    lengths: Callable[[], NDArray[Any]] | None = None


@dataclass(frozen=True)
class Field:
    """Ids that index one vocabulary, over all splits."""

    name: str
    shards: tuple[Shard, ...]
    # The vocabulary file that the format itself ties to this field.
    vocabulary_path: str | None = None
    # The size that the vocabulary had when the data was encoded, where a log records it.
    encoded_size: int | None = None


class Limit(NamedTuple):
    """The number of rows that a field's ids index, and where that number comes from."""

    rows: int
    origin: str


class Place(NamedTuple):
    """Where a bad id is."""

    path: str
    row: int | None
    position: int
    value: int


@dataclass
class Scan:
    """The sums over all ids of one field."""

    total: int = 0
    smallest: int | None = None
    largest: int | None = None
    bad: int = 0
    places: list[Place] = field(default_factory=list)
    # How often each valid id occurs in each split; counted from a sample in the splits named by `sampled`.
    sampled: set[str] = field(default_factory=set)
    frequencies: dict[str, NDArray[Any]] = field(default_factory=dict)


@dataclass(frozen=True)
class VocabOptions:
    """How vocabularies and data are to be set against each other."""

    checkpoint: str | Checkpoint | None = None
    key: str | None = None
    old_vocab: str | None = None
    # A field's name to its limit: a number, a vocabulary file or a tensor's name.
    fields: Mapping[str, str] = field(default_factory=dict)
    dtype: str | None = None
