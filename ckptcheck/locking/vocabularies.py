"""A vocabulary as its size, its special tokens and digests of its order. Its words are not kept."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from ckptcheck.locking.folding import fold_numbers, unfold_numbers
from ckptcheck.locking.remarks import Wording, describe_remarks, recall_remarks
from ckptcheck.records.token_order import end_of, filler_ids, prefix_digests
from ckptcheck.records.vocabulary import TokenOrder, Vocabulary

# Digests of the first quarter, half and so on tell a vocabulary that was rebuilt from one that was cut.
PARTS = 4
MAX_NAMED_TOKENS = 64
KEPT_FREQUENCIES = 64

_PLAIN = ("name", "role", "size_reason", "allows_padding", "ends_lines", "refused")


def describe_vocabularies(
    vocabularies: Sequence[Vocabulary], wording: Wording, ends: Collection[int]
) -> list[Any]:
    """`ends` are the lengths of the project's other vocabularies, any of which this one may start with."""
    return [_describe(vocabulary, wording, ends) for vocabulary in vocabularies]


def _describe(vocabulary: Vocabulary, wording: Wording, ends: Collection[int]) -> dict[str, Any]:
    end, fillers = end_of(vocabulary), filler_ids(vocabulary)
    lengths = {end, *(end * part // PARTS for part in range(1, PARTS)), *(n for n in ends if n < end)}
    added = [vocabulary.ids[token] for token in vocabulary.added]
    named = [*vocabulary.specials.values(), *(index for index in added if index not in fillers)]
    if vocabulary.role == "labels":
        named = list(vocabulary.tokens)
    described = {
        "path": wording.stored(vocabulary.path),
        "format": vocabulary.format,
        "size": vocabulary.size,
        "ids": fold_numbers(sorted(vocabulary.tokens)),
        "specials": dict(vocabulary.specials),
        "tokens": {
            str(index): vocabulary.tokens[index]
            for index in named[: None if vocabulary.role == "labels" else MAX_NAMED_TOKENS]
            if index in vocabulary.tokens
        },
        "added": fold_numbers(added),
        "fillers": fold_numbers(sorted(fillers)),
        "fingerprint": vocabulary.fingerprint,
        "order": {str(n): digest for n, digest in prefix_digests(vocabulary, lengths, fillers).items()},
        "remarks": describe_remarks(vocabulary.remarks, wording),
        **{name: getattr(vocabulary, name) for name in _PLAIN},
    }
    if vocabulary.counts is not None:
        described["counted"] = len(vocabulary.counts)
        described["frequencies"] = " ".join(map(str, vocabulary.counts[:KEPT_FREQUENCIES]))
    return {key: value for key, value in described.items() if value or key == "size"}


def recall_vocabularies(described: Sequence[Any], wording: Wording) -> list[Vocabulary]:
    return [_recall(one, wording) for one in described]


def _recall(described: Mapping[str, Any], wording: Wording) -> Vocabulary:
    mark = described["fingerprint"]
    known = {int(index): token for index, token in described.get("tokens", {}).items()}
    # Two vocabularies have the same stand-in words only if they have the same real ones.
    tokens = {
        index: f"token {index} of {mark[:8]}" for index in unfold_numbers(described.get("ids", ""))
    } | known
    counts = None
    if "counted" in described:
        counts = [int(number) for number in described.get("frequencies", "").split()]
        counts += [0] * (min(described["counted"], len(tokens)) - len(counts))
    order = TokenOrder({int(n): digest for n, digest in described["order"].items()}, mark)
    return Vocabulary(
        wording.recalled(described["path"]),
        described["format"],
        {token: index for index, token in tokens.items()},
        int(described["size"]),
        specials={purpose: int(index) for purpose, index in described.get("specials", {}).items()},
        counts=counts,
        fillers=frozenset(tokens[index] for index in unfold_numbers(described.get("fillers", ""))),
        added=tuple(tokens[index] for index in unfold_numbers(described.get("added", ""))),
        remarks=recall_remarks(described.get("remarks", ()), wording),
        order=None if len(known) == len(tokens) else order,
        **{name: described[name] for name in _PLAIN if name in described},
    )
