"""Plan how one field of encoded data goes over to another vocabulary, from a count of all its ids."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ckptcheck.files.progress import progress
from ckptcheck.fixes.token_map import LOST, UNKNOWN, id_map, mark_of, marker_ids, other_splitting
from ckptcheck.records.dataset import Field
from ckptcheck.records.errors import over_limit
from ckptcheck.records.findings import Finding, Fix
from ckptcheck.records.vocabulary import Vocabulary
from ckptcheck.records.wording import cost, count, listing
from ckptcheck.rules.data_origin import MAX_UNKNOWN_SHARE

MAX_VOCABULARY_ROWS = 1 << 26
SHOWN_TOKENS = 5
# Text that was cut with the same subword codes has hardly any piece that their dictionary lacks.
MAX_UNKNOWN_PIECES = 0.05

_TOKENIZE_AGAIN = Fix("Tokenize the raw text again with the other tokenizer, and encode that")

Ids = NDArray[Any]


def count_ids(field: Field, rows: int) -> Ids:
    """How often each id occurs, and last, how many lie past those. Negative ones are no tokens."""
    counts = np.zeros(rows + 1, np.int64)
    chunks = [(shard.column, chunk) for shard in field.shards for chunk in shard.chunks]
    with progress(f"reading {field.name}", sum(chunk.size for _, chunk in chunks)) as advance:
        for column, chunk in chunks:
            for block in chunk.blocks([column], lambda _: None):
                for ids in block.ids:
                    tokens = ids if ids.dtype.kind == "u" else ids[ids >= 0]
                    limited = np.minimum(tokens, min(rows, np.iinfo(ids.dtype).max))
                    counts += np.bincount(limited.astype(np.intp), minlength=rows + 1)
            advance(chunk.size)
    return counts


@dataclass(frozen=True, eq=False)
class Recoding:
    field: Field
    present: Vocabulary
    wanted: Vocabulary

    def recode(self, ids: Ids) -> Ids:
        """Negative ids, such as the -100 that a loss skips, stay as they are."""
        if ids.dtype.kind == "u":
            return self._table.take(ids.astype(np.intp))
        return np.where(ids < 0, ids, self._table.take(ids, mode="clip"))

    def expected_counts(self) -> Ids:
        """What `count_ids` must find in the copy."""
        counts = np.zeros(self.wanted.size + 1, np.int64)
        np.add.at(counts, self._table, self._counts[:-1])
        return counts

    def obstacle(self) -> Finding | None:
        present, wanted, name = self.present, self.wanted, self.field.name
        if cause := other_splitting(present, wanted):
            return self._error(
                "data-vocab", f"{cause}, so ids of one cannot stand for the other's", _TOKENIZE_AGAIN
            )
        if max(present.size, wanted.size) > MAX_VOCABULARY_ROWS:
            raise over_limit(max(present, wanted, key=lambda v: v.size).path, "ids", MAX_VOCABULARY_ROWS)
        if beyond := int(self._counts[-1]):
            message = f"{name} has {count(beyond, 'id')} past the {present.size} of {present.path}"
            return self._error(
                "id-out-of-range", message, Fix("Pass the vocabulary that encoded it as --from")
            )
        if lost := self._commonest(LOST):
            message = f"{wanted.path} has no id for {listing(shown for shown, _ in lost)}, which {name} holds"
            return self._error(
                "data-vocab", message, Fix("Fit the checkpoint to the data instead: ckptcheck fix")
            )
        if self._share > MAX_UNKNOWN_SHARE:
            message = f"{self._share:.0%} of the tokens in {name} are unknown to {wanted.path}"
            return self._error(
                "data-vocab", f"{message}: another language, or text cut otherwise", _TOKENIZE_AGAIN
            )
        return None

    def account(self) -> Iterator[Finding]:
        unknown, name = self._commonest(UNKNOWN), self.field.name
        losses = (
            [f"{self._unknown:,} of {self._text:,} tokens, {self._share:.1%}, become unknown"]
            if unknown
            else []
        )
        commonest = unknown[:SHOWN_TOKENS]
        remarks = [f"those are the commonest of {len(unknown)}"] if len(unknown) > SHOWN_TOKENS else []
        earlier = self.present.specials.get("unk")
        if earlier is not None and (gone := int(self._counts[earlier])):
            remarks.append(
                f"{count(gone, 'token was', 'tokens were')} unknown already, and only the text has those"
            )
        yield Finding(
            "data-vocab",
            "note",
            f"encode {name} with {self.wanted.path} ({cost(losses)})",
            data={
                "field": name,
                "lossy": bool(unknown),
                "unknown": round(self._share, 6),
                "count": self._unknown,
                "types": len(unknown),
                "commonest": [{"token": shown[1:-1], "count": times} for shown, times in commonest],
            },
            evidence=tuple((shown, count(times, "time")) for shown, times in commonest),
            effect="; ".join(remarks) or None,
        )
        if self._share > MAX_UNKNOWN_PIECES and mark_of(self.present):
            message = (
                f"{self._share:.1%} of the pieces in {name} are unknown, as if cut with other subword codes"
            )
            effect = "the model would see words cut in ways that it was not trained on"
            yield Finding(
                "data-vocab", "warning", message, self.wanted.path, fixes=(_TOKENIZE_AGAIN,), effect=effect
            )

    @cached_property
    def _map(self) -> Ids:
        return np.array(id_map(self.present, self.wanted), np.int64)

    @cached_property
    def _table(self) -> Ids:
        return np.where(self._map < 0, self.wanted.specials.get("unk", 0), self._map)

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

    def _commonest(self, fate: int) -> list[tuple[str, int]]:
        ids = np.flatnonzero((self._map == fate) & (self._counts[:-1] > 0)).tolist()
        tokens = self.present.tokens
        ids.sort(key=lambda index: -self._counts[index])
        return [(f"'{tokens[i]}'" if i in tokens else f"id {i}", int(self._counts[i])) for i in ids]

    def _error(self, rule: str, message: str, fix: Fix) -> Finding:
        return Finding(
            rule, "error", message, self.field.shards[0].path, data={"field": self.field.name}, fixes=(fix,)
        )
