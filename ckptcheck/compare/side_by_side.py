"""Two vocabularies with no checkpoint: what the second adds, drops and moves."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ckptcheck.compare.unsplit_tokens import no_longer_special
from ckptcheck.records.errors import NotDescribed
from ckptcheck.records.facts import Fact
from ckptcheck.records.facts.locks import OrderNotAsLocked
from ckptcheck.records.token_order import agree, are_comparable
from ckptcheck.records.vocabulary import TokenChanges, Vocabulary


def counterparts(
    old: Sequence[Vocabulary], new: Sequence[Vocabulary]
) -> Iterator[tuple[Vocabulary, Vocabulary]]:
    """Versions of each other: those of one name, and else those that have most of their tokens in common."""
    for first in old:
        others = [v for v in new if v.path != first.path and not (first.refused or v.refused)]
        named = [second for second in others if second.name == first.name]
        unclaimed = (second for second in others if all(second.name != other.name for other in old))
        for second in named or [second for second in unclaimed if _share_most_tokens(first, second)]:
            yield first, second


def _share_most_tokens(one: Vocabulary, other: Vocabulary) -> bool:
    """Two languages, or words and tags, share little but their special tokens."""
    if one.role and other.role and one.role != other.role:
        return False
    if one.order or other.order:
        # A lock has no words to count, so two of one format and nearly one size are taken for versions.
        is_near = one.format == other.format and 10 * abs(one.size - other.size) <= one.size
        return bool(agree(one, other)) or (is_near and one.role == other.role)
    ours, theirs = (
        v.ids.keys() - v.fillers - {v.tokens.get(index) for index in v.specials.values()}
        for v in (one, other)
    )
    return 2 * len(ours & theirs) > min(len(ours), len(theirs))


class OtherVersion(Fact):
    """A vocabulary that differs from an earlier version of it."""

    topic = "vocab_order"
    old: Vocabulary
    new: Vocabulary
    changes: TokenChanges

    @property
    def moves_tokens(self) -> bool:
        return bool(self.changes.moved or self.changes.usurping)

    @property
    def rule(self) -> str:
        return "vocab-order" if self.moves_tokens else "vocab-size"


def version_differences(
    old: Vocabulary, new: Vocabulary, changes: TokenChanges, is_trained: bool
) -> Iterator[Fact]:
    """`is_trained` says that there are weights for the old one."""
    yield from no_longer_special(old, new)
    if not are_comparable(old, new):
        if agree(old, new) is None:
            raise NotDescribed(new.path, "token order")
        yield OrderNotAsLocked(new.path, old.path, severity="error" if is_trained else "warning")
    elif changes.moved or changes.usurping:
        yield OtherVersion(new.path, old, new, changes, severity="error" if is_trained else "warning")
    elif changes.added or changes.removed:
        yield OtherVersion(new.path, old, new, changes, severity="note")
