"""Data whose ids are all in range, but do not mean what the vocabulary says."""

from __future__ import annotations

from ckptcheck.compare.data.facts import (
    OtherDictionary,
    PastLastToken,
    TooNarrow,
    UnknownText,
    UsesPlaceholders,
)
from ckptcheck.records.facts.files import WiderIds
from ckptcheck.records.findings import Finding, Fix
from ckptcheck.records.id_types import DEFAULT_DTYPE, wider_dtype
from ckptcheck.records.wording import count
from ckptcheck.rules.base import finding, to_finding


@to_finding.register
def _wider_ids(fact: WiderIds) -> Finding:
    return finding(
        fact,
        f"{fact.path} has no header, and looks like {fact.dtype} rather than {DEFAULT_DTYPE}",
        Fix(f"Read it as {fact.dtype} in training, and pass --dtype {fact.dtype} here"),
        data={"field": fact.name, "dtype": fact.dtype},
        effect=f"a loader that reads it as {DEFAULT_DTYPE} gets each id in parts, and trains silently",
    )


@to_finding.register
def _too_narrow(fact: TooNarrow) -> Finding:
    fixes = [Fix(f"Encode the data again as {wider_dtype(fact.size)}")]
    if fact.is_assumed:
        fixes.append(Fix("If the file has a wider type already, pass it as --dtype"))
    return finding(
        fact,
        f"{fact.name} is {'read' if fact.is_assumed else 'stored'} as {fact.dtype}, which holds ids up to "
        f"{fact.capacity - 1}; {fact.vocabulary} has {fact.size}",
        *fixes,
        data={"field": fact.name, "dtype": fact.dtype, "limit": fact.size},
        effect="any higher id was wrapped onto another token when it was stored, and nothing ever raises",
    )


@to_finding.register
def _past_last_token(fact: PastLastToken) -> Finding:
    return finding(
        fact,
        f"{fact.name} has ids up to {fact.largest}, and {fact.vocabulary} ends at {fact.size - 1}",
        Fix("Use the tokenizer that encoded this data, or encode the data again with this one"),
        data={"field": fact.name, "max": fact.largest},
        effect="they have spare rows of the embedding but no token, so another tokenizer encoded this data",
    )


@to_finding.register
def _mostly_unknown(fact: UnknownText) -> Finding:
    place = fact.name if fact.split in fact.name else f"{fact.split} {fact.name}"
    return finding(
        fact,
        f"{fact.share:.0%} of the tokens in {place} are unknown to {fact.vocabulary}",
        Fix("Encode the text again with its own language's vocabulary, and the same subword splitting"),
        data={"field": fact.name, "unknown": round(fact.share, 4)},
        evidence=tuple((f"'{word[:40]}'", count(times, "time")) for word, times in fact.commonest),
        effect="it would train silently, on text that says almost nothing",
    )


@to_finding.register
def _placeholders(fact: UsesPlaceholders) -> Finding:
    return finding(
        fact,
        f"{fact.share:.0%} of {fact.name} are tokens that {fact.vocabulary} keeps in reserve, "
        f"such as {fact.example}",
        Fix("Encode the data again with this tokenizer"),
        data={"field": fact.name},
        effect="no text gives those ids, so another tokenizer probably encoded this data",
    )


@to_finding.register
def _other_dictionary(fact: OtherDictionary) -> Finding:
    traces = []
    if fact.counts_differ:
        traces.append(
            "train's ids fall in frequency as in a dictionary built from it, but this file's counts differ"
        )
    if fact.logged is not None:
        traces.append(
            f"the log says that the dictionary had {fact.logged} entries, and this one has {fact.size}"
        )
    return finding(
        fact,
        f"the {fact.name} data was probably encoded with another dictionary than {fact.vocabulary}",
        Fix("Put the original dictionary back, or encode the text again with this one"),
        data={"field": fact.name},
        evidence=tuple((trace, "") for trace in traces),
        effect="only ids are stored, so a dictionary copied over the right one changes what each means",
    )
