"""Decide which vocabulary indexes which embedding: by role, then by name, then by size."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ckptcheck.records.roles import TOKENLESS_ROLES, WORD_ROLES, roles_in, words
from ckptcheck.records.token_order import revealed
from ckptcheck.records.vocabulary import Embedding, Pairing, Vocabulary


def pair(embeddings: Sequence[Embedding], vocabularies: Sequence[Vocabulary]) -> list[Pairing]:
    """A vocabulary may serve several embeddings. Nothing is paired where the choice is open."""
    chosen: dict[int, Vocabulary] = {}

    def settle(suits: Callable[[Embedding, Vocabulary], bool], free_only: bool) -> None:
        options = [v for v in vocabularies if not (free_only and v in chosen.values())]
        for number, embedding in enumerate(embeddings):
            suited = [v for v in options if number not in chosen and suits(embedding, v)]
            if suited and all(same_tokens(suited[0], other) for other in suited[1:]):
                chosen[number] = suited[0]

    settle(lambda e, v: e.role in (v.role, v.name), free_only=False)
    settle(lambda e, v: e.role in roles_in(v.name) - {"tokens"}, free_only=True)
    settle(lambda e, v: e.role in _table_words(e, v), free_only=True)
    settle(lambda e, v: e.rows == v.size and _may_serve(e, v), free_only=True)
    open_words = [e for n, e in enumerate(embeddings) if n not in chosen and e.role in WORD_ROLES]
    if len({embedding.rows for embedding in open_words}) == 1:
        settle(
            lambda e, v: e.role in WORD_ROLES and _may_serve(e, v) and roles_in(v.name) <= set(WORD_ROLES),
            True,
        )
    tables = [embedding for embedding in embeddings if embedding.role not in TOKENLESS_ROLES]
    if not chosen and len(tables) == len(vocabularies) == 1 and _may_serve(tables[0], vocabularies[0]):
        return [Pairing(tables[0], vocabularies[0])]
    return [Pairing(embeddings[number], vocabulary) for number, vocabulary in sorted(chosen.items())]


def same_tokens(one: Vocabulary, other: Vocabulary) -> bool:
    if one is other or one.size != other.size:
        return one is other
    one, other = revealed(one, other)
    return one.ids == other.ids


def merge_shared(pairings: Sequence[Pairing]) -> list[Pairing]:
    """A joined dictionary is one cause, however many names it is saved under."""
    merged: list[Pairing] = []
    for pairing in pairings:
        number = next((n for n, other in enumerate(merged) if _are_one(pairing, other)), None)
        if number is None:
            merged.append(pairing)
        else:
            first = merged[number].embedding
            joined = first._replace(role="tokens", axes={**first.axes, **pairing.embedding.axes})
            merged[number] = merged[number]._replace(embedding=joined)
    return merged


def _are_one(one: Pairing, other: Pairing) -> bool:
    same_old = same_tokens(one.old, other.old) if one.old and other.old else one.old is other.old
    return one.embedding.rows == other.embedding.rows and same_tokens(one.new, other.new) and same_old


def _table_words(embedding: Embedding, vocabulary: Vocabulary) -> set[str]:
    """Roles that suit by a looser reading: `lemma_vocab` for `lemma`, and tags for a class head."""
    found = set(words(vocabulary.name)) - {*WORD_ROLES, "positions"}
    if "pos" in roles_in(vocabulary.name) and not vocabulary.role:
        # `pos_embedding` holds parts of speech where there is a vocabulary of them.
        is_tag_table = any("pos" in words(name) for name in embedding.axes)
        found |= {embedding.role} if is_tag_table and embedding.rows == vocabulary.size else {"labels"}
    return found


def _may_serve(embedding: Embedding, vocabulary: Vocabulary) -> bool:
    if embedding.role in ("positions", "types") or (embedding.role == "labels") != (
        vocabulary.role == "labels"
    ):
        return embedding.role == "labels" and not vocabulary.role and embedding.rows == vocabulary.size
    return not vocabulary.role or embedding.role == "tokens" or vocabulary.role in ("tokens", embedding.role)
