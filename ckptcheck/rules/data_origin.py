"""Data whose ids are all in range, but do not mean what the vocabulary says. These are warnings."""

from __future__ import annotations

from collections.abc import Iterator

from ckptcheck.records.dataset import Scan, Scanned
from ckptcheck.records.findings import Finding, Fix
from ckptcheck.records.vocabulary import Vocabulary
from ckptcheck.records.wording import count, evidence

MAX_UNKNOWN_SHARE = 0.5
# People do take a few reserved tokens for markers of their own.
MAX_PLACEHOLDERS = 32
MAX_PLACEHOLDER_SHARE = 0.05
# With fewer different frequencies, ids may fall in frequency by chance.
MIN_DISTINCT_FREQUENCIES = 6
# How many standard deviations a sampled count may be off by chance, among a million of them.
MAX_DEVIATIONS = 7

_CAPACITY = {"int8": 1 << 7, "uint8": 1 << 8, "int16": 1 << 15, "uint16": 1 << 16}


def foreign_data(scanned: Scanned) -> Iterator[Finding]:
    if scanned.whole.bad.count:
        return
    finding = _too_narrow(scanned)
    if not finding and (vocabulary := scanned.bound.vocabulary) and not scanned.bound.is_classes:
        finding = (
            _past_last_token(scanned, vocabulary)
            or _mostly_unknown(scanned, vocabulary)
            or _uses_placeholders(scanned, vocabulary)
            or _other_dictionary(scanned, vocabulary)
        )
    if finding:
        yield finding


def narrow_dtype(scanned: Scanned) -> str | None:
    """A type of the field that cannot hold all the ids of its vocabulary."""
    field, bound, _ = scanned
    # Positions and classes seldom reach the end of their table; words do.
    if bound.is_classes or (bound.embedding and bound.embedding.role in ("positions", "types")):
        return None
    needed = bound.vocabulary.size if bound.vocabulary else bound.limit.rows
    return next((s.dtype for s in field.shards if _CAPACITY.get(s.dtype, needed) < needed), None)


def wider_dtype(rows: int) -> str:
    return "uint16" if rows <= _CAPACITY["uint16"] else "int32"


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
    markers = {index for index in vocabulary.specials.values() if 0 <= index < len(counts)}
    if sum(index == unknown for index in vocabulary.specials.values()) > 1:
        return None  # The same id also pads or ends a sequence.
    if unknown == 0 and (scanned.bound.ignored is not None or "pad" not in vocabulary.specials):
        # There 0 may as well be the commonest class, or padding.
        return None if scanned.field.layout == "sequences" else int(counts[0]) / max(int(counts.sum()), 1)
    text = int(counts.sum()) - sum(int(counts[index]) for index in markers - {unknown})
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


def _too_narrow(scanned: Scanned) -> Finding | None:
    field, bound, _ = scanned
    dtype = narrow_dtype(scanned)
    if dtype is None:
        return None
    size, origin = (bound.vocabulary.size, bound.vocabulary.path) if bound.vocabulary else bound.limit
    fixes = [Fix(f"Encode the data again as {wider_dtype(size)}")]
    fixes += (
        [Fix("If the file has a wider type already, pass it as --dtype")] if field.is_dtype_assumed else []
    )
    return Finding(
        "data-vocab",
        "warning",
        f"{field.name} is {'read' if field.is_dtype_assumed else 'stored'} as {dtype}, which holds ids up to "
        f"{_CAPACITY[dtype] - 1}; {origin} has {size}",
        next(shard.path for shard in field.shards if shard.dtype == dtype),
        data={"field": field.name, "dtype": dtype, "limit": size},
        effect="any higher id was wrapped onto another token when it was stored, and nothing ever raises",
        fixes=tuple(fixes),
    )


def _past_last_token(scanned: Scanned, vocabulary: Vocabulary) -> Finding | None:
    largest = scanned.whole.largest
    if largest is None or largest < vocabulary.size or not vocabulary.allows_padding:
        return None
    return Finding(
        "data-vocab",
        "warning",
        f"{scanned.field.name} has ids up to {largest}, and {vocabulary.path} ends at {vocabulary.size - 1}",
        vocabulary.path,
        data={"field": scanned.field.name, "max": largest},
        effect="they have spare rows of the embedding but no token, so another tokenizer encoded this data",
        fixes=(Fix("Use the tokenizer that encoded this data, or encode the data again with this one"),),
    )


def _mostly_unknown(scanned: Scanned, vocabulary: Vocabulary) -> Finding | None:
    field = scanned.field
    shares = {split: unknown_share(scanned, split) or 0 for split in scanned.splits}
    split = max(shares, key=lambda name: shares[name])
    if shares[split] <= MAX_UNKNOWN_SHARE:
        return None
    words = {f"'{word[:40]}'": number for word, number in scanned.splits[split].unknown_words.most_common(4)}
    place = field.name if split in field.name else f"{split} {field.name}"
    return Finding(
        "data-vocab",
        "warning",
        f"{shares[split]:.0%} of the tokens in {place} are unknown to {vocabulary.path}",
        next(shard.path for shard in field.shards if shard.split == split),
        data={"field": field.name, "unknown": round(shares[split], 4)},
        evidence=evidence(list(words), lambda word: count(words[word], "time")),
        effect="it would train without a word, on text that says almost nothing",
        fixes=(
            Fix("Encode the text again with its own language's vocabulary, and the same subword splitting"),
        ),
    )


def _uses_placeholders(scanned: Scanned, vocabulary: Vocabulary) -> Finding | None:
    """Another tokenizer's commonest ids land on the tokens that this one keeps in reserve."""
    field, counts = scanned.field, scanned.whole.counts
    # Such labels may be the classes of a head that is yet to come.
    if counts is None or scanned.bound.ignored is not None:
        return None
    reserved = sorted(index for token in vocabulary.fillers if (index := vocabulary.ids[token]) < len(counts))
    used = [index for index in reserved if counts[index]]
    if len(used) <= MAX_PLACEHOLDERS or (share := counts[used].sum() / counts.sum()) <= MAX_PLACEHOLDER_SHARE:
        return None
    return Finding(
        "data-vocab",
        "warning",
        f"{share:.0%} of {field.name} are tokens that {vocabulary.path} keeps in reserve, "
        f"such as {vocabulary.tokens[used[0]]}",
        field.shards[0].path,
        data={"field": field.name},
        effect="no text gives those ids, so another tokenizer probably encoded this data",
        fixes=(Fix("Encode the data again with this tokenizer"),),
    )


def _other_dictionary(scanned: Scanned, vocabulary: Vocabulary) -> Finding | None:
    field, logged = scanned.field, scanned.field.encoded_size
    # The log and the counts know nothing of the tokens that a task adds at run time.
    size = len(vocabulary.counts) if vocabulary.counts else vocabulary.size
    traces = []
    if not field.encode and _was_built_from_other_text(vocabulary, scanned.splits.get("train")):
        traces.append(
            "train's ids fall in frequency as in a dictionary built from it, but this file's counts differ"
        )
    # A dictionary that only grew at its end still fits.
    if logged is not None and (logged > size or (traces and logged != size)):
        traces.append(f"the log says that the dictionary had {logged} entries, and this one has {size}")
    if not traces:
        return None
    return Finding(
        "data-vocab",
        "warning",
        f"the {field.name} data was probably encoded with another dictionary than {vocabulary.path}",
        vocabulary.path,
        data={"field": field.name},
        evidence=tuple((trace, "") for trace in traces),
        effect="only ids are stored, so a dictionary copied over the right one changes what each means",
        fixes=(Fix("Put the original dictionary back, or encode the text again with this one"),),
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
