"""Compare the order of two vocabularies where a lock knows one of them only by digests."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterable
from dataclasses import replace

from ckptcheck.records.vocabulary import Vocabulary


def end_of(vocabulary: Vocabulary) -> int:
    """One past the last id of its own that text can use."""
    if vocabulary.order:
        return max(vocabulary.order.digests)
    used = (index for token, index in vocabulary.ids.items() if token not in vocabulary.fillers)
    return max(used, default=-1) + 1


def filler_ids(vocabulary: Vocabulary) -> set[int]:
    return {vocabulary.ids[token] for token in vocabulary.fillers if token in vocabulary.ids}


def prefix_digests(vocabulary: Vocabulary, lengths: Iterable[int], unused: Collection[int]) -> dict[int, str]:
    """For each length, the digest of the tokens with a smaller id."""
    from hashlib import sha256

    running, digests, start = sha256(), {}, 0
    for length in sorted(set(lengths)):
        for index in range(start, min(length, vocabulary.size)):
            if index in vocabulary.tokens and index not in unused:
                running.update(json.dumps([index, vocabulary.tokens[index]]).encode())
        digests[length], start = running.hexdigest()[:16], length
    return digests


def agree(one: Vocabulary, other: Vocabulary) -> bool | None:
    """Whether the longer starts with the shorter. None where the digests do not tell."""
    locked, other = (one, other) if one.order else (other, one)
    assert locked.order is not None
    shared = min(end_of(locked), end_of(other))
    ours = {length: digest for length, digest in locked.order.digests.items() if length <= shared}
    unused = {index for index in filler_ids(locked) if index < shared}
    their_unused = {index for index in filler_ids(other) if index < shared}
    theirs = other.order.digests if other.order else prefix_digests(other, ours, unused)
    if shared in ours and ours[shared] == theirs.get(shared):
        return True
    # A token that takes the place of a filler changes a digest too, and does no harm.
    may_be_fillers = their_unused != unused if other.order else not their_unused <= unused
    if not may_be_fillers and any(theirs.get(length, digest) != digest for length, digest in ours.items()):
        return False
    return None


def revealed(one: Vocabulary, other: Vocabulary) -> tuple[Vocabulary, Vocabulary]:
    """Where their orders agree, both with the same names for the tokens that they share."""
    if not (one.order or other.order) or not agree(one, other):
        return one, other
    return (_named_as(one, other), other) if one.order else (one, _named_as(other, one))


def _named_as(locked: Vocabulary, other: Vocabulary) -> Vocabulary:
    shared = min(end_of(locked), end_of(other))
    names = {}
    for token, index in locked.ids.items():
        theirs = other.tokens.get(index, token)
        is_same = theirs in other.fillers if token in locked.fillers else index < shared
        names[token] = theirs if is_same else token
    return replace(
        locked,
        ids={names[token]: index for token, index in locked.ids.items()},
        fillers=frozenset(names[token] for token in locked.fillers),
        added=tuple(names[token] for token in locked.added),
    )


def are_comparable(one: Vocabulary, other: Vocabulary) -> bool:
    """Whether it can be said which tokens moved."""
    return not (one.order or other.order) or bool(agree(one, other))
