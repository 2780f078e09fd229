"""Numbers that load without complaint and then spoil a run."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Literal

from ckptcheck.conventions import buffer_names
from ckptcheck.records.checkpoint import Checkpoint, Tensor
from ckptcheck.records.facts import Fact, Severity
from ckptcheck.records.values import Distance, Summary
from ckptcheck.records.vocabulary import Vocabulary


class NotFinite(Fact):
    """Tensors that hold NaN or infinity."""

    rule = "bad-values"
    tensors: Mapping[str, Tensor]
    summaries: Mapping[str, Summary]


class Overflow(Fact):
    """Tensors whose largest value the model's dtype cannot hold."""

    rule = "bad-values"
    model: str
    dtype: str
    summaries: Mapping[str, Summary]


class ZeroRows(Fact):
    """Rows of an embedding that are all zeros, and that text can reach."""

    rule = "bad-values"
    rows: Sequence[int]
    vocabulary: Vocabulary | None


class ValuesCompared(Fact):
    """The tensors that are equal in another checkpoint, or only rounded, or that moved."""

    rule = "values-moved"
    other: str
    state: Literal["equal", "rounded", "moved"]
    distances: Mapping[str, Distance]


class WrongChecksums(Fact):
    """Members of a zip whose bytes have changed since the save."""

    rule = "broken-file"
    files: Sequence[str]
    members: Sequence[str]


class OtherWeightsPassedOver(Fact):
    """A folder that holds two sets of weights that differ. `path` is the one that its loader takes."""

    rule = "stale-file"
    folder: str
    taken: str
    passed_over: str


def not_finite(
    checkpoint: Checkpoint, summaries: Mapping[str, Summary], severity: Severity = "error"
) -> Iterator[Fact]:
    odd = [name for name, summary in summaries.items() if not summary.is_finite]
    if names := tuple(name for name in odd if not is_deliberate(checkpoint, name, summaries[name])):
        yield NotFinite(checkpoint.path, checkpoint.tensors, summaries, keys=names, severity=severity)


def values_compared(checkpoint: Checkpoint, other: str, found: Mapping[str, Distance]) -> Iterator[Fact]:
    states: dict[Literal["equal", "rounded", "moved"], list[str]] = {
        "equal": [name for name, distance in found.items() if distance.equal],
        "rounded": _farthest_first([name for name, distance in found.items() if distance.rounded], found),
        "moved": _farthest_first([name for name, distance in found.items() if distance.moved], found),
    }
    for state, names in states.items():
        if names:
            yield ValuesCompared(checkpoint.path, other, state, found, keys=tuple(names), severity="note")


def _farthest_first(names: list[str], found: Mapping[str, Distance]) -> list[str]:
    return sorted(names, key=lambda name: -far if (far := found[name].relative) is not None else -3)


def is_deliberate(checkpoint: Checkpoint, name: str, summary: Summary) -> bool:
    if buffer_names.UNREAD.search(name):
        return True
    if summary.nans:
        return False
    if buffer_names.EXTREME.search(name):
        return True
    # Whatever its name, a table of nothing but zero and minus infinity is a mask, and so is one such number.
    is_table = len(checkpoint.tensors[name].shape) != 1 and not name.endswith("weight")
    is_mask = bool(buffer_names.MASK.search(name)) or (is_table and not summary.largest)
    return is_mask and not summary.plus_infinities


def overflow(
    checkpoint: Checkpoint, target: str, dtype: str, summaries: Mapping[str, Summary]
) -> Iterator[Fact]:
    """`summaries` are those of the tensors whose largest value that dtype cannot hold."""
    names = [name for name in summaries if not buffer_names.MASK.search(name)]
    names = [name for name in names if not buffer_names.UNREAD.search(name)]
    if names:
        yield Overflow(checkpoint.path, target, dtype, summaries, keys=tuple(names))


def rows_in_use(rows: Sequence[int], total: int, vocabulary: Vocabulary | None, pad: int | None) -> list[int]:
    """Of the rows that are all zeros, those that belong to a token that text can hold."""
    if vocabulary is not None:
        tokens, pad = vocabulary.tokens, vocabulary.specials.get("pad", pad)
        used = [row for row in rows if row in tokens and tokens[row] not in vocabulary.fillers]
    else:
        # Rows at the end may only round the size up.
        used = [row for place, row in enumerate(rows) if total - row > len(rows) - place]
    # A lone one is taken for `padding_idx`, which no file records.
    return [] if pad is None and len(used) == 1 else [row for row in used if row != pad]
