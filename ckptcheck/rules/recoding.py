"""What `reindex` does to a field, and why it cannot."""

from __future__ import annotations

from ckptcheck.records.facts.recoding import (
    CutDifferently,
    FieldRecoding,
    MostlyUnknown,
    NoCounterpart,
    OtherMarks,
    PastPresentVocabulary,
    Recoded,
    TokenUse,
    UnknownPieces,
)
from ckptcheck.records.findings import Finding, Fix
from ckptcheck.records.wording import cost, count, listing
from ckptcheck.rules.base import finding, to_finding

SHOWN_TOKENS = 5

_TOKENIZE_AGAIN = Fix("Tokenize the raw text again with the other tokenizer, and encode that")


@to_finding.register
def _cut_differently(fact: CutDifferently) -> Finding:
    if isinstance(fact.sign, OtherMarks):
        was, now = map(_units, fact.sign)
        cause = f"{fact.present} holds {was}, and {fact.wanted} holds {now}"
    else:
        cause = f"{fact.present} and {fact.wanted} differ in {count(fact.sign.differing, 'piece')}"
    return _obstacle(fact, f"{cause}, so ids of one cannot stand for the other's", _TOKENIZE_AGAIN)


@to_finding.register
def _past_present_vocabulary(fact: PastPresentVocabulary) -> Finding:
    message = f"{fact.field} has {count(fact.ids, 'id')} past the {fact.size} of {fact.present}"
    return _obstacle(fact, message, Fix("Pass the vocabulary that encoded it as --from"))


@to_finding.register
def _no_counterpart(fact: NoCounterpart) -> Finding:
    message = f"{fact.wanted} has no id for {listing(map(_shown, fact.tokens))}, which {fact.field} holds"
    return _obstacle(fact, message, Fix("Fit the checkpoint to the data instead: ckptcheck fix"))


@to_finding.register
def _mostly_unknown(fact: MostlyUnknown) -> Finding:
    message = f"{fact.share:.0%} of the tokens in {fact.field} are unknown to {fact.wanted}"
    return _obstacle(fact, f"{message}: another language, or text cut otherwise", _TOKENIZE_AGAIN)


@to_finding.register
def _unknown_pieces(fact: UnknownPieces) -> Finding:
    return finding(
        fact,
        f"{fact.share:.1%} of the pieces in {fact.field} are unknown, as if cut with other subword codes",
        _TOKENIZE_AGAIN,
        effect="the model would see words cut in ways that it was not trained on",
    )


@to_finding.register
def _recoded(fact: Recoded) -> Finding:
    unknown = sum(use.times for use in fact.unknown)
    share = unknown / max(fact.total, 1)
    commonest = fact.unknown[:SHOWN_TOKENS]
    losses, remarks = [], []
    if unknown:
        losses.append(f"{unknown:,} of {fact.total:,} tokens, {share:.1%}, become unknown")
    if len(fact.unknown) > SHOWN_TOKENS:
        remarks.append(f"those are the commonest of {len(fact.unknown)}")
    if fact.unknown_before:
        earlier = count(fact.unknown_before, "token was", "tokens were")
        remarks.append(f"{earlier} unknown already, and only the text has those")
    return finding(
        fact,
        f"encode {fact.field} with {fact.wanted} ({cost(losses)})",
        data={
            "field": fact.field,
            "lossy": bool(unknown),
            "unknown": round(share, 6),
            "count": unknown,
            "types": len(fact.unknown),
            "commonest": [{"token": use.token, "count": use.times} for use in commonest],
        },
        evidence=tuple((_shown(use), count(use.times, "time")) for use in commonest),
        effect="; ".join(remarks) or None,
    )


def _obstacle(fact: FieldRecoding, message: str, fix: Fix) -> Finding:
    return finding(fact, message, fix, data={"field": fact.field})


def _units(mark: str | None) -> str:
    return f"pieces marked with {mark}" if mark else "whole words"


def _shown(use: TokenUse) -> str:
    return f"id {use.id}" if use.token is None else f"'{use.token}'"
