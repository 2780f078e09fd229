"""Plan how one field of encoded data goes over to another vocabulary, from a count of all its ids."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ckptcheck.compare.data.origin import MAX_UNKNOWN_SHARE
from ckptcheck.files.progress import progress
from ckptcheck.files.threads import in_order
from ckptcheck.fixes.token_map import LOST, UNKNOWN, id_map, mark_of, marker_ids, other_splitting
from ckptcheck.records.dataset import Chunk, Field
from ckptcheck.records.errors import over_limit
from ckptcheck.records.facts import Fact
from ckptcheck.records.facts.recoding import (
    CutDifferently,
    MostlyUnknown,
    NoCounterpart,
    PastPresentVocabulary,
    Recoded,
    TokenUse,
    UnknownPieces,
)
from ckptcheck.records.vocabulary import Vocabulary

MAX_VOCABULARY_ROWS = 1 << 26
# Text that was cut with the same subword codes has hardly any piece that their dictionary lacks.
MAX_UNKNOWN_PIECES = 0.05

Ids = NDArray[Any]


def count_ids(field: Field, rows: int) -> Ids:
    """How often each id occurs, and last, how many lie past those. Negative ones are no tokens."""
    counts = np.zeros(rows + 1, np.int64)
    chunks = [(shard.column, chunk) for shard in field.shards for chunk in shard.chunks]
    with (
        progress(f"reading {field.name}", sum(chunk.size for _, chunk in chunks)) as advance,
        closing(in_order(lambda each: _count_chunk(*each, rows), chunks)) as parts,
    ):
        for (_, chunk), part in zip(chunks, parts, strict=True):
            counts += part
            advance(chunk.size)
    return counts


def _count_chunk(column: str, chunk: Chunk, rows: int) -> Ids:
    counts = np.zeros(rows + 1, np.int64)
    for block in chunk.blocks([column], lambda _: None):
        for ids in block.ids:
            if ids.size and (ids.min() < 0 or ids.max() > rows):
                ids = np.minimum(ids[ids >= 0], min(rows, np.iinfo(ids.dtype).max))
            counts += np.bincount(ids.astype(np.intp), minlength=rows + 1)
    return counts


@dataclass(frozen=True, eq=False)
class Recoding:
    field: Field
    present: Vocabulary
    wanted: Vocabulary

    def recode(self, ids: Ids) -> Ids:
        """Negative ids, such as the -100 that a loss skips, stay as they are."""
        if not ids.size or ids.min() >= 0:
            return self._table.take(ids.astype(np.intp), mode="clip")
        return np.where(ids < 0, ids, self._table.take(ids, mode="clip"))

    def expected_counts(self) -> Ids:
        """What `count_ids` must find in the copy."""
        counts = np.zeros(self.wanted.size + 1, np.int64)
        np.add.at(counts, self._table, self._counts[:-1])
        return counts

    def obstacle(self) -> Fact | None:
        present, wanted = self.present, self.wanted
        path, names = self.field.shards[0].path, (self.field.name, present.path, wanted.path)
        if sign := other_splitting(present, wanted):
            return CutDifferently(path, *names, sign)
        if max(present.size, wanted.size) > MAX_VOCABULARY_ROWS:
            raise over_limit(max(present, wanted, key=lambda v: v.size).path, "ids", MAX_VOCABULARY_ROWS)
        if beyond := int(self._counts[-1]):
            return PastPresentVocabulary(path, *names, beyond, present.size)
        if lost := self._commonest(LOST):
            return NoCounterpart(path, *names, lost)
        if self._share > MAX_UNKNOWN_SHARE:
            return MostlyUnknown(path, *names, self._share)
        return None

    def account(self) -> Iterator[Fact]:
        names = self.field.name, self.present.path, self.wanted.path
        unknown_id = self.present.specials.get("unk")
        unknown_before = 0 if unknown_id is None else int(self._counts[unknown_id])
        yield Recoded(None, *names, self._commonest(UNKNOWN), self._text, unknown_before, severity="note")
        if self._share > MAX_UNKNOWN_PIECES and mark_of(self.present):
            yield UnknownPieces(self.wanted.path, *names, self._share, severity="warning")

    @cached_property
    def _map(self) -> Ids:
        return np.array(id_map(self.present, self.wanted), np.int64)

    @cached_property
    def _table(self) -> Ids:
        """As narrow as can be, so that it stays in the core's cache, but with room to add one."""
        table = np.where(self._map < 0, self.wanted.specials.get("unk", 0), self._map)
        return table.astype(np.uint16 if self.wanted.size < 1 << 16 else np.int32)

    @cached_property
    def _counts(self) -> Ids:
        return count_ids(self.field, self.present.size)

    @cached_property
    def _unknown(self) -> int:
        return int(self._counts[:-1][self._map == UNKNOWN].sum())

    @cached_property
    def _text(self) -> int:
        """Padding and end tokens are no part of it."""
        present = self.present
        markers = marker_ids(present)
        return int(self._counts[[i for i in present.tokens if i >= 0 and i not in markers]].sum())

    @property
    def _share(self) -> float:
        return self._unknown / max(self._text, 1)

    def _commonest(self, fate: int) -> list[TokenUse]:
        ids = np.flatnonzero((self._map == fate) & (self._counts[:-1] > 0)).tolist()
        ids.sort(key=lambda index: -self._counts[index])
        return [TokenUse(index, self.present.tokens.get(index), int(self._counts[index])) for index in ids]
