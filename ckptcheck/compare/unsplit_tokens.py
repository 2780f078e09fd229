"""Tokens that keep their id, but that the tokenizer no longer gives."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ckptcheck.records.facts import Fact
from ckptcheck.records.vocabulary import Vocabulary


class NoLongerSpecial(Fact):
    """Tokens that an earlier version kept in one piece, and that this one lists as ordinary."""

    rule = "special-token"
    old: Vocabulary
    tokens: Sequence[str]


def no_longer_special(old: Vocabulary, new: Vocabulary) -> Iterator[Fact]:
    if old.unsplit is None or new.unsplit is None:
        return
    if lost := sorted(token for token in old.unsplit - new.unsplit if token in new.ids):
        yield NoLongerSpecial(new.path, old, lost, severity="warning")
