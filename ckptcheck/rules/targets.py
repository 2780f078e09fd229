"""Labels that would teach a language model the wrong thing, in encoded data and in a dry run's batches."""

from __future__ import annotations

from dataclasses import replace

from ckptcheck.compare.data.facts import (
    BatchesIgnored,
    EndNotTrained,
    PaddingTrained,
    PastTrainedLength,
    RowsFact,
    StartDoubled,
    UnevenLabels,
)
from ckptcheck.compare.run.batches import IsPadToken
from ckptcheck.formats.datasets.field_names import IGNORE_INDEX
from ckptcheck.records.facts import Fact
from ckptcheck.records.findings import Finding, Fix
from ckptcheck.records.wording import count
from ckptcheck.rules.base import finding, in_view_of, to_finding
from ckptcheck.rules.data_words import places, where


@to_finding.register
def _doubled(fact: StartDoubled) -> Finding:
    return finding(
        fact,
        f"{fact.name} opens with the start token, {fact.start}, twice in {_share(fact)}",
        Fix("Encode text that a chat template has rendered with add_special_tokens=False"),
        data={"field": fact.name, "count": fact.found.count, "id": fact.start},
        evidence=places(fact.found),
        effect="the model would silently be trained on a start that it does not see when it is used",
    )


@to_finding.register
def _padding(fact: PaddingTrained) -> Finding:
    padding = "padding" if fact.pad is None else f"the pad token, {fact.pad},"
    return finding(
        fact,
        f"{fact.name} holds {padding} in {_share(fact)}",
        Fix(f"Set the labels to {IGNORE_INDEX} wherever the attention mask is 0"),
        data={"field": fact.name, "count": fact.found.count, "id": fact.pad},
        evidence=places(fact.found),
        effect="unless the loss skips that id, the model learns padding, and the loss looks too low",
    )


@to_finding.register
def _no_end(fact: EndNotTrained) -> Finding:
    message = (
        f"{fact.name} has no end token ({' or '.join(map(str, fact.ends))}) in {count(fact.rows, 'row')}"
    )
    advice = "Append the end token to each text before it is encoded, and cut no row before it"
    if fact.found.count:
        message += f", though the inputs have {fact.found.count}"
        advice = "Keep the end token of each answer in the labels"
    if fact.found.count and fact.is_pad:
        advice = "Mask the labels by the attention mask, not by the pad id, which is the end token too"
    return finding(
        fact,
        message,
        Fix(advice),
        data={"field": fact.name, "count": fact.rows, "ids": list(fact.ends)},
        effect="the model would not learn to stop",
    )


@to_finding.register
def _uneven(fact: UnevenLabels) -> Finding:
    first = fact.found.places
    return finding(
        fact,
        f"{fact.name} has another length than the inputs in {_share(fact)}",
        Fix(f"Give each input token one label, with {IGNORE_INDEX} for those that are not to be trained on"),
        data={"field": fact.name, "count": fact.found.count},
        evidence=tuple(
            (
                where(place, first[0].path),
                f"{abs(place.value)} {'more' if place.value > 0 else 'fewer'} than inputs",
            )
            for place in first
        ),
        effect="the loss would stop with a size mismatch or, once padded, pair tokens with wrong labels",
    )


@to_finding.register
def _ignored(fact: BatchesIgnored) -> Finding:
    return finding(
        fact,
        f"{fact.name} has nothing but {IGNORE_INDEX} in {_share(fact)}",
        Fix("If the collator looks for a marker, encode it as it stands in the text; else allow longer rows"),
        data={"field": fact.name, "count": fact.found.count},
        effect="such a row teaches nothing, and a batch of them has a loss of 0 or NaN",
    )


@to_finding.register
def _past_trained(fact: PastTrainedLength) -> Finding:
    scan, limit = fact.scan, fact.limit
    first = scan.too_long.places
    return finding(
        fact,
        f"{fact.name} has {count(scan.too_long.count, 'sequence')} of up to {scan.longest} tokens; "
        f"by {limit.origin}, the model was trained for {limit.usable}",
        Fix(f"Cut the sequences to {limit.usable}, or scale the rotary positions in the model's config"),
        data={"field": fact.name, "limit": limit.usable, "max": scan.longest, "count": scan.too_long.count},
        evidence=tuple((where(place, first[0].path), f"{place.value} tokens") for place in first),
        effect="it would run, and predict badly at positions that it has never seen",
    )


@in_view_of.register
def _is_pad(pad: IsPadToken, fact: Fact, told: Finding) -> Finding:
    return replace(
        told,
        message=f"{told.message}, which is the tokenizer's pad token",
        fixes=(
            Fix("Call model.resize_token_embeddings(len(tokenizer)) after adding the pad token"),
            Fix("Or pad with a token that has a row: tokenizer.pad_token = tokenizer.eos_token"),
        ),
    )


def _share(fact: RowsFact) -> str:
    return f"{fact.found.count} of {count(fact.rows, 'row')}"
