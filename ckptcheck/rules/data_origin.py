"""Data whose ids are all in range, but that was encoded with another vocabulary. These are warnings."""

from __future__ import annotations

from collections.abc import Iterator

from ckptcheck.records.dataset import Field, Scan
from ckptcheck.records.findings import Finding, Fix
from ckptcheck.records.vocabulary import Vocabulary

MAX_UNKNOWN_SHARE = 0.5
# With fewer different frequencies, ids may fall in frequency by chance.
MIN_DISTINCT_FREQUENCIES = 6


def foreign_data(field: Field, vocabulary: Vocabulary, scan: Scan) -> Iterator[Finding]:
    if scan.bad:
        return
    finding = _mostly_unknown(field, vocabulary, scan) or _other_dictionary(field, vocabulary, scan)
    if finding:
        yield finding


def unknown_share(vocabulary: Vocabulary, scan: Scan, split: str) -> float | None:
    """Among the ids that stand for text."""
    counts, unknown = scan.frequencies.get(split), vocabulary.specials.get("unk")
    if counts is None or unknown is None or not 0 <= unknown < len(counts):
        return None
    markers = {index for index in vocabulary.specials.values() if 0 <= index < len(counts)}
    if sum(index == unknown for index in vocabulary.specials.values()) > 1:
        return None  # The same id also pads or ends a sequence.
    text = int(counts.sum()) - sum(int(counts[index]) for index in markers - {unknown})
    return int(counts[unknown]) / text if text else None


def _mostly_unknown(field: Field, vocabulary: Vocabulary, scan: Scan) -> Finding | None:
    shares = {split: unknown_share(vocabulary, scan, split) or 0 for split in scan.frequencies}
    split = max(shares, key=lambda name: shares[name], default="")
    if shares.get(split, 0) <= MAX_UNKNOWN_SHARE:
        return None
    where = f"{split} {field.name}".strip()
    return Finding(
        "data-vocab",
        "warning",
        f"{shares[split]:.0%} of the tokens in {where} are unknown to {vocabulary.path}",
        next(shard.path for shard in field.shards if shard.split == split),
        data={"field": field.name, "unknown": round(shares[split], 4)},
        effect="it would train without a word, on text that says almost nothing",
        fixes=(
            Fix("Encode the text again with its own language's vocabulary, and the same subword splitting"),
        ),
    )


def _other_dictionary(field: Field, vocabulary: Vocabulary, scan: Scan) -> Finding | None:
    logged = field.encoded_size
    traces = []
    if _was_built_from_other_text(vocabulary, scan):
        traces.append(
            "train's ids fall in frequency as in a dictionary built from it, but this file's counts differ"
        )
    # A dictionary that only grew at its end still fits.
    if logged is not None and (logged > vocabulary.size or (traces and logged != vocabulary.size)):
        traces.append(
            f"the log says that the dictionary had {logged} entries, and this one has {vocabulary.size}"
        )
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


def _was_built_from_other_text(vocabulary: Vocabulary, scan: Scan) -> bool:
    seen = scan.frequencies.get("train")
    if seen is None or vocabulary.counts is None or "train" in scan.sampled:
        return False
    first = len(vocabulary.specials)
    found = seen[first : len(vocabulary.counts)]
    used = found[: int((found > 0).sum())].tolist()
    recorded = list(vocabulary.counts[first : first + len(used)])
    falls = bool((found[:-1] >= found[1:]).all()) and len(set(used)) >= MIN_DISTINCT_FREQUENCIES
    # Equal counts throughout are placeholders, and counts in proportion come from a repeated corpus.
    in_proportion = all(a * used[0] == b * recorded[0] for a, b in zip(recorded, used, strict=False))
    return falls and len(set(recorded)) > 1 and not in_proportion
