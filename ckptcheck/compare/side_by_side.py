"""Two vocabularies with no checkpoint: what the second adds, drops and moves."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ckptcheck.records.facts import Fact
from ckptcheck.records.vocabulary import TokenChanges, Vocabulary


def counterparts(
    old: Sequence[Vocabulary], new: Sequence[Vocabulary]
) -> Iterator[tuple[Vocabulary, Vocabulary]]:
    """Those of the same name. Two languages, or words and tags, are not versions of each other."""
    for first in old:
        for second in new:
            if (
                first.name == second.name
                and first.path != second.path
                and not (first.refused or second.refused)
            ):
                yield first, second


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
    if changes.moved or changes.usurping:
        yield OtherVersion(new.path, old, new, changes, severity="error" if is_trained else "warning")
    elif changes.added or changes.removed:
        yield OtherVersion(new.path, old, new, changes, severity="note")
