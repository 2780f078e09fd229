"""Which old row each row of a fitted tensor comes from."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from ckptcheck.records.vocabulary import Vocabulary

NEW = -1
MAX_SPELLED_LENGTH = 200
_MARKS = ("##", "@@", "</w>", "▁", "Ġ")


@dataclass(frozen=True, eq=False)
class RowMap:
    """From `was` rows to `now`. Without both vocabularies, rows keep their positions."""

    was: int
    now: int
    role: str = "tokens"
    old: Vocabulary | None = None
    new: Vocabulary | None = None

    @property
    def follows_tokens(self) -> bool:
        return self.old is not None and self.new is not None

    @cached_property
    def sources(self) -> list[int]:
        """For each new row its old one, or NEW."""
        old, new = self.old, self.new
        if old is None or new is None:
            return [*range(min(self.was, self.now)), *[NEW] * (self.now - self.was)]
        sources = [NEW] * self.now
        for row, source in counterparts(new, old).items():
            if 0 <= row < self.now and 0 <= source < self.was:
                sources[row] = source
        # Rows that no token names: an id kept for padding, or rows that the code adds after the last token.
        shift = old.size - new.size if self.was - old.size == self.now - new.size else 0
        taken, named = set(sources), new.tokens
        is_prefix = all(old.ids.get(token) == row for row, token in named.items())
        for row in (row for row in range(self.now) if row not in named):
            source = row + shift if row >= new.size else row
            # A spare row that kept a vanished token's numbers would go on winning that token's predictions.
            is_vanished = row >= new.size and source in old.tokens and not is_prefix
            if source < self.was and source not in taken and not is_vanished:
                sources[row] = source
        return sources

    @cached_property
    def changes_rows(self) -> bool:
        return self.was != self.now or self.sources != list(range(self.was))

    def same_as(self, other: RowMap) -> bool:
        return self is other or (self.was == other.was and self.sources == other.sources)

    @cached_property
    def moved(self) -> int:
        return sum(source not in (row, NEW) for row, source in enumerate(self.sources))

    @cached_property
    def added(self) -> int:
        """Rows that start untrained, but for those that no text uses."""
        rows = [row for row, source in enumerate(self.sources) if source == NEW]
        # A class without a name is in use all the same.
        return _in_use(rows, self.new if self.follows_tokens and self.role != "labels" else None)

    @cached_property
    def dropped(self) -> int:
        kept = set(self.sources)
        rows = [row for row in range(self.was) if row not in kept]
        return _in_use(rows, None if self.role == "labels" else self.old)

    def spelling(self, row: int) -> list[int]:
        """The old rows of the pieces that spell a new row's token, longest first; none if they cannot."""
        token = self.new.tokens.get(row, "") if self.new else ""
        text, rows = _bare(token), list[int]()
        while text and len(token) <= MAX_SPELLED_LENGTH:
            end = next((end for end in range(len(text), 0, -1) if text[:end] in self._pieces), 0)
            if not end:
                return []
            rows.append(self._pieces[text[:end]])
            text = text[end:]
        return rows

    @cached_property
    def _pieces(self) -> Mapping[str, int]:
        ids = self.old.ids if self.old else {}
        usable = {token: row for token, row in ids.items() if 0 <= row < self.was}
        return {**{_bare(token): row for token, row in usable.items()}, **usable}


def counterparts(one: Vocabulary, other: Vocabulary) -> dict[int, int]:
    """Ids of `one` to ids of `other`. `<pad>` meets `[PAD]` where each side has only its own spelling."""
    partners = map(other.ids.get, one.ids)
    found = {index: row for index, row in zip(one.ids.values(), partners, strict=True) if row is not None}
    for purpose, index in one.specials.items():
        partner = other.specials.get(purpose)
        if partner is not None and index not in found and other.tokens.get(partner) not in one.ids:
            found[index] = partner
    return found


def _in_use(rows: list[int], vocabulary: Vocabulary | None) -> int:
    if vocabulary is None:
        return len(rows)
    return sum(row in vocabulary.tokens and vocabulary.tokens[row] not in vocabulary.fillers for row in rows)


def _bare(token: str) -> str:
    for mark in _MARKS:
        token = token.removeprefix(mark).removesuffix(mark)
    return token
