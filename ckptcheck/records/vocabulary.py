"""Vocabularies, the tensors whose rows they index, and the pairing of the two."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import field, replace
from functools import cached_property
from operator import itemgetter
from typing import NamedTuple

from ckptcheck.records.facts import Fact
from ckptcheck.records.findings import Skipped
from ckptcheck.records.frozen import Frozen
from ckptcheck.records.wording import listing


class TokenOrder(NamedTuple):
    """What a lock keeps in place of a vocabulary's words."""

    # For some lengths, the digest of that many first tokens. The greatest takes in all of them.
    digests: Mapping[int, str]
    fingerprint: str


class Vocabulary(Frozen):
    """Tokens and their ids. `size` is the number of rows needed: at least the largest id plus one."""

    path: str
    format: str
    ids: Mapping[str, int]
    size: int
    # What tells it from its neighbours: a language, a field or the file's stem.
    name: str = ""
    # The role that it is known to have (see `Embedding.role`), or "" where that must be worked out.
    role: str = ""
    # Ids by purpose: pad, bos, eos, unk and so on.
    specials: Mapping[str, int] = field(default_factory=dict)
    # How `size` comes about, where that is not plain: "8844 lines plus 4 special tokens".
    size_reason: str = ""
    # The frequency that the file records for each id.
    counts: Sequence[int] | None = None
    # The flags that name the text it was built from, where a log records them and the text is still there.
    texts: Mapping[str, str] = field(default_factory=dict)
    # Tokens that only round the size up. No text uses them, so their ids may move.
    fillers: frozenset[str] = frozenset()
    # Whether its framework accepts an embedding with spare rows.
    allows_padding: bool = False
    # Whether its framework ends each line of text with the end token.
    ends_lines: bool = False
    # Tokens that were appended to those that it was built with.
    added: tuple[str, ...] = ()
    # The tokens that its tokenizer never splits, where its files list them.
    unsplit: frozenset[str] | None = None
    # Whether its framework would refuse it, so that its size and ids prove nothing.
    refused: bool = False
    remarks: tuple[Fact | Skipped, ...] = ()
    # Set where it comes from a lock. Most words in `ids` are then made up; see `token_order`.
    order: TokenOrder | None = None

    @cached_property
    def tokens(self) -> Mapping[int, str]:
        return {index: token for token, index in self.ids.items()}

    @cached_property
    def fingerprint(self) -> str:
        """Of its tokens and their ids. Fitted copies and locks store it, so it must never change."""
        import json
        from hashlib import sha256

        if self.order:
            return self.order.fingerprint
        return sha256(json.dumps(sorted(self.ids.items(), key=itemgetter(0))).encode()).hexdigest()[:32]

    def extended(self, tokens: Iterable[str], by: str) -> Vocabulary:
        """With the tokens that `by` appends at run time. One that is already there adds no row."""
        fresh = [token for token in dict.fromkeys(tokens) if token not in self.ids]
        if not fresh:
            return self
        ids = {**self.ids, **{token: self.size + place for place, token in enumerate(fresh)}}
        reason = f"{self.size_reason or f'{self.size} tokens'}, and {listing(fresh)} that {by} adds"
        return replace(
            self, ids=ids, size=self.size + len(fresh), size_reason=reason, added=(*self.added, *fresh)
        )


class Embedding(NamedTuple):
    """The tensors that have a row for each id of one vocabulary: a table, output layers, tied copies."""

    # source, target, tokens, labels, types or positions; for a further table, a word from its name.
    role: str
    rows: int
    # Tensor name to the axis that the ids index.
    axes: Mapping[str, int]
    # Whether the framework's conventions name these tensors, rather than a guess from names and sizes.
    certain: bool = True


class Pairing(NamedTuple):
    """An embedding, the vocabulary that it is to serve, and the one that it was trained with."""

    embedding: Embedding
    # Both include the tokens that the framework adds at run time.
    new: Vocabulary
    old: Vocabulary | None = None

    @property
    def lacks_only_added_tokens(self) -> bool:
        """Whether the embedding fits the vocabulary as it was built, before tokens were appended."""
        return bool(self.new.added) and self.new.size - len(self.new.added) == self.embedding.rows


class PositionLimit(NamedTuple):
    """The longest sequence that one side of a model takes."""

    usable: int
    # The setting or tensor that says so.
    origin: str
    # Splits in which the framework drops longer sequences instead of stopping.
    dropped_in: tuple[str, ...] = ()
    # The id of padding, where that takes up no position.
    uncounted: int | None = None
    # Whether the framework's conventions say so, rather than a tensor's name.
    is_certain: bool = True
    # False where the model runs on longer ones, and was only not trained for them.
    is_hard: bool = True


class TokenChanges(NamedTuple):
    """How a new vocabulary differs from the old one."""

    moved: list[str]
    added: list[str]
    removed: list[str]
    # New tokens whose id belonged to a token that is gone.
    usurping: list[str]
