"""Data whose ids are all in range, but do not mean what the vocabulary says. These are warnings."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from ckptcheck.compare.data.facts import (
    OtherDictionary,
    PastLastToken,
    TooNarrow,
    UnknownText,
    UsesPlaceholders,
)
from ckptcheck.records.dataset import Scan, Scanned
from ckptcheck.records.facts import Fact
from ckptcheck.records.vocabulary import Vocabulary

MAX_UNKNOWN_SHARE = 0.5
# People do take a few reserved tokens for markers of their own.
MAX_PLACEHOLDERS = 32
MAX_PLACEHOLDER_SHARE = 0.05
# With fewer different frequencies, ids may fall in frequency by chance.
MIN_DISTINCT_FREQUENCIES = 6
# How many standard deviations a sampled count may be off by chance, among a million of them.
MAX_DEVIATIONS = 7

_CAPACITY = {"int8": 1 << 7, "uint8": 1 << 8, "int16": 1 << 15, "uint16": 1 << 16}


def foreign_data(scanned: Scanned) -> Iterator[Fact]:
    if scanned.whole.bad.count:
        return
    sign = _too_narrow(scanned)
    if not sign and (vocabulary := scanned.bound.vocabulary) and not scanned.bound.is_classes:
        sign = (
            _past_last_token(scanned, vocabulary)
            or _mostly_unknown(scanned, vocabulary)
            or _uses_placeholders(scanned, vocabulary)
            or _other_dictionary(scanned, vocabulary)
        )
    if sign:
        yield replace(sign, severity="warning")


def narrow_dtype(scanned: Scanned) -> str | None:
    """A type of the field that cannot hold all the ids of its vocabulary."""
    field, bound, _ = scanned
    # Positions and classes seldom reach the end of their table; words do.
    if bound.is_classes or (bound.embedding and bound.embedding.role in ("positions", "types")):
        return None
    needed = bound.vocabulary.size if bound.vocabulary else bound.limit.rows
    return next((s.dtype for s in field.shards if _CAPACITY.get(s.dtype, needed) < needed), None)


def unknown_share(scanned: Scanned, split: str) -> float | None:
    """Among the ids that stand for text."""
    scan, vocabulary = scanned.splits[split], scanned.bound.vocabulary
    if vocabulary is None or scanned.bound.is_classes:
        return None
    if scanned.field.encode:
        words = scan.total - scan.rows * vocabulary.ends_lines
        return scan.unknown / words if words else None
    counts, unknown = scan.counts, vocabulary.specials.get("unk")
    if counts is None or unknown is None or not 0 <= unknown < len(counts):
        return None
    counted = int(counts.sum()) + scan.uncounted
    markers = {index for index in vocabulary.specials.values() if 0 <= index < len(counts)}
    if sum(index == unknown for index in vocabulary.specials.values()) > 1:
        return None  # The same id also pads or ends a sequence.
    if unknown == 0 and (scanned.bound.ignored is not None or "pad" not in vocabulary.specials):
        # There 0 may as well be the commonest class, or padding.
        return None if scanned.field.layout == "sequences" else int(counts[0]) / max(counted, 1)
    text = counted - sum(int(counts[index]) for index in markers - {unknown})
    return int(counts[unknown]) / text if text else None


def needs_full_count(scanned: Scanned) -> bool:
    """Whether a sample of the train split leaves it open that another dictionary encoded it."""
    scan, vocabulary = scanned.splits.get("train"), scanned.bound.vocabulary
    if not scan or not scan.is_sampled or scan.counts is None or not vocabulary or not vocabulary.counts:
        return False
    import numpy as np

    first = len(vocabulary.specials)
    seen = scan.counts[first : len(vocabulary.counts)].astype(float)
    recorded = np.array(vocabulary.counts[first : first + len(seen)], float)
    if not seen.any() or recorded.min() < 0 or len(set(recorded[recorded > 0])) < 2:
        return False
    lowest = np.minimum.accumulate(seen)
    if (seen - lowest > MAX_DEVIATIONS * np.sqrt(seen + lowest + 1)).any():
        return False  # Its ids do not fall in frequency, so the dictionary was reused.
    expected = recorded * seen.sum() / recorded.sum()
    fits = (np.abs(seen - expected) <= MAX_DEVIATIONS * np.sqrt(expected + 1)).all()
    # Where no word was left out, the dictionary's own text has exactly as many as it records.
    has_unknown = scan.counts[vocabulary.specials["unk"]] > 0
    return not (fits and (has_unknown or (scan.total - scan.rows) % int(recorded.sum()) == 0))


def _too_narrow(scanned: Scanned) -> Fact | None:
    field, bound, _ = scanned
    dtype = narrow_dtype(scanned)
    if dtype is None:
        return None
    size, origin = (bound.vocabulary.size, bound.vocabulary.path) if bound.vocabulary else bound.limit
    path = next(shard.path for shard in field.shards if shard.dtype == dtype)
    return TooNarrow(path, field.name, origin, dtype, _CAPACITY[dtype], size, field.is_dtype_assumed)


def _past_last_token(scanned: Scanned, vocabulary: Vocabulary) -> Fact | None:
    largest = scanned.whole.largest
    if largest is None or largest < vocabulary.size or not vocabulary.allows_padding:
        return None
    return PastLastToken(vocabulary.path, scanned.field.name, vocabulary.path, largest, vocabulary.size)


def _mostly_unknown(scanned: Scanned, vocabulary: Vocabulary) -> Fact | None:
    field = scanned.field
    shares = {split: unknown_share(scanned, split) or 0 for split in scanned.splits}
    split = max(shares, key=lambda name: shares[name])
    if shares[split] <= MAX_UNKNOWN_SHARE:
        return None
    path = next(shard.path for shard in field.shards if shard.split == split)
    commonest = scanned.splits[split].unknown_words.most_common(4)
    return UnknownText(path, field.name, vocabulary.path, split, shares[split], commonest)


def _uses_placeholders(scanned: Scanned, vocabulary: Vocabulary) -> Fact | None:
    """Another tokenizer's commonest ids land on the tokens that this one keeps in reserve."""
    field, counts = scanned.field, scanned.whole.counts
    # Such labels may be the classes of a head that is yet to come.
    if counts is None or scanned.bound.ignored is not None:
        return None
    reserved = sorted(index for token in vocabulary.fillers if (index := vocabulary.ids[token]) < len(counts))
    total = counts.sum() + scanned.whole.uncounted
    used = [index for index in reserved if counts[index]]
    if len(used) <= MAX_PLACEHOLDERS or (share := counts[used].sum() / total) <= MAX_PLACEHOLDER_SHARE:
        return None
    return UsesPlaceholders(
        field.shards[0].path, field.name, vocabulary.path, share, vocabulary.tokens[used[0]]
    )


def _other_dictionary(scanned: Scanned, vocabulary: Vocabulary) -> Fact | None:
    field, logged = scanned.field, scanned.field.encoded_size
    # The log and the counts know nothing of the tokens that a task adds at run time.
    size = len(vocabulary.counts) if vocabulary.counts else vocabulary.size
    counts_differ = not field.encode and _was_built_from_other_text(vocabulary, scanned.splits.get("train"))
    # A dictionary that only grew at its end still fits.
    size_differs = logged is not None and (logged > size or (counts_differ and logged != size))
    if not (counts_differ or size_differs):
        return None
    return OtherDictionary(
        vocabulary.path, field.name, vocabulary.path, counts_differ, logged if size_differs else None, size
    )


def _was_built_from_other_text(vocabulary: Vocabulary, train: Scan | None) -> bool:
    if train is None or train.counts is None or train.is_sampled or vocabulary.counts is None:
        return False
    first = len(vocabulary.specials)
    found = train.counts[first : len(vocabulary.counts)]
    used = found[: int((found > 0).sum())].tolist()
    recorded = list(vocabulary.counts[first : first + len(used)])
    falls = bool((found[:-1] >= found[1:]).all()) and len(set(used)) >= MIN_DISTINCT_FREQUENCIES
    # Equal counts throughout are placeholders, and counts in proportion come from a repeated corpus.
    in_proportion = all(a * used[0] == b * recorded[0] for a, b in zip(recorded, used, strict=False))
    return falls and len(set(recorded)) > 1 and not in_proportion
