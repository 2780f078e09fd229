"""Files that are absent, damaged or unsafe, as their readers find them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import field
from typing import Literal, NamedTuple

from ckptcheck.records.checkpoint import Tensor
from ckptcheck.records.facts import Fact


class Broken(Fact):
    """A file that its own library would refuse or misread."""

    rule = "broken-file"
    # The reader's account of the damage, as an exception would give it.
    damage: str
    advice: str | None = None
    # The file whose weights are intact all the same, where only the state for resuming is damaged.
    intact_weights: str | None = None


class TensorsNotInShards(Fact):
    """An index lists tensors that its shards lack."""

    rule = "broken-file"
    shards: Mapping[str, str]


class Missing(Fact):
    """A path that the user named, and that leads nowhere."""

    rule = "missing-file"
    meant: str | None = None
    link_to: str | None = None
    is_remote: bool = False
    may_be_on_hub: bool = False


class OnlyAsVariant(Fact):
    """A model folder whose weights are named for a variant, such as fp16."""

    rule = "missing-file"
    variant: str
    file: str


class UnsafePickle(Fact):
    """A pickle that would run code."""

    rule = "unsafe-pickle"
    globals: Sequence[str]


class NeedsClasses(Fact):
    """A pickle that torch's restricted loader refuses."""

    rule = "needs-class"
    globals: Sequence[str]
    protocol: int
    # Those of its modules that come with neither Python, torch nor numpy.
    modules: Sequence[str] = ()


class Partial(Fact):
    """A part of a model, saved as if it were all of it."""

    rule = "partial-checkpoint"
    form: Literal[
        "distributed file",
        "zero optimizer",
        "rank file",
        "zero without ranks",
        "rank's part",
        "zero placeholders",
        "placeholders",
        "flattened",
        "flat slice",
        "meta",
    ]
    folder: str
    tensors: Mapping[str, Tensor] = field(default_factory=dict)


class OneShard(Fact):
    """One file of a model that was saved in several."""

    rule = "partial-checkpoint"
    shards: int
    folder: str


class OneRank(Fact):
    """A file whose name, and its neighbour's, are those of a model that was split among ranks."""

    rule = "partial-checkpoint"
    neighbour: str


class Flaw(NamedTuple):
    line: int | None
    what: str
    effect: str
    advice: str


class Malformed(Fact):
    """All that is wrong with the lines of one vocabulary file."""

    rule = "vocab-malformed"
    flaws: Sequence[Flaw]


class WiderIds(Fact):
    """A file with no header whose ids look wider than the default type."""

    rule = "data-vocab"
    name: str
    dtype: str
