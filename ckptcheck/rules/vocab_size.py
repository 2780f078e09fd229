"""An embedding or a head that is sized for another vocabulary."""

from __future__ import annotations

from dataclasses import replace

from ckptcheck.compare.data.facts import OtherClassCount
from ckptcheck.compare.differences import (
    LostTokens,
    RowsByPosition,
    RowsDiffer,
    UntrainedTokens,
    VocabularySize,
    WrongOldVocabulary,
)
from ckptcheck.records.facts import Fact
from ckptcheck.records.findings import Finding, Fix
from ckptcheck.records.roles import WORD_ROLES
from ckptcheck.records.wording import command, count, evidence, listing, shape_text
from ckptcheck.rules.base import finding, in_view_of, to_finding
from ckptcheck.rules.data_words import origin_has
from ckptcheck.rules.tensor_words import reuse_advice, shape_rows, token_counts

_EFFECTS = {
    "size mismatch": "loading would stop with a size mismatch",
    "index error": "the first id from {rows} up would stop training with an index error",
    "mask row": "only the mask token has no row, and plain text does not hold it",
    "padding": "that looks like padding to a round size, and every id has a row",
    "grown": "the data has ids that this vocabulary lacks, so build the model with {rows} rows",
    "unless code adds rows": "loading would stop with a size mismatch, unless the code adds {spare} itself",
}


@to_finding.register
def _size(fact: VocabularySize) -> Finding:
    embedding, new, _ = fact.pairing
    tensors = fact.match.old if fact.match.new else fact.match.checkpoint.tensors

    def remark(name: str) -> str:
        shape = tensors[name].shape
        wanted = [fact.now if axis == embedding.axes[name] else size for axis, size in enumerate(shape)]
        return f"{shape_text(shape)}, needs {shape_text(wanted)}"

    reason = new.size_reason
    if fact.now != new.size:
        reason = f"{new.size} tokens and {count(fact.now - new.size, 'more row')}"
    sentences = [f"{fact.now} is {reason}"] if reason else []
    data = {"checkpoint": fact.was, "target": fact.now}
    if fact.changes:
        data |= token_counts(fact.changes)
        # Labels such as `LABEL_2` are not counted, so the counts would not add up.
        if not (embedding.role == "labels" and new.fillers):
            sentences.append(f"tokens: {data['added']} new, {data['removed']} gone, {data['moved']} moved")
    sentences.append(_EFFECTS[fact.outcome].format(rows=fact.was, spare=count(fact.was - fact.now, "row")))
    return finding(
        fact,
        f"the checkpoint has rows for {fact.was} {_noun(embedding.role)}, {new.path} gives {fact.now}",
        *reuse_advice(fact),
        data=data,
        evidence=evidence(fact.names, remark),
        effect="; ".join(sentences),
    )


@to_finding.register
def _rows_differ(fact: RowsDiffer) -> Finding:
    model = fact.match.model
    advice = "Build the model with the vocabulary that the checkpoint was trained with"
    if fact.role not in WORD_ROLES:
        advice = f"Build the model with the {_noun(fact.role)} that the checkpoint was trained with"
    if model.loader.loads_adapter:
        advice = f"Resize the base before the adapter is loaded: model.resize_token_embeddings({fact.was})"
    return finding(
        fact,
        f"the checkpoint has rows for {fact.was} {_noun(fact.role)}, {model.path} has {fact.now}",
        Fix(advice),
        data={"checkpoint": fact.was, "target": fact.now},
        evidence=shape_rows(fact.match, fact.names),
        effect=_EFFECTS["size mismatch"],
    )


@in_view_of.register
def _by_position(offer: RowsByPosition, fact: Fact, told: Finding) -> Finding:
    assert isinstance(fact, RowsDiffer)
    title = (
        f"Fit a copy to the new {_noun(fact.role)} "
        f"(lossy: rows are kept by position, so each id starts as the old {fact.role} with that id)"
    )
    return replace(told, fixes=(Fix(title, command(*offer.words), True), *told.fixes))


@to_finding.register
def _untrained(fact: UntrainedTokens) -> Finding:
    message = f"{fact.path} adds {count(fact.added, 'token')}, whose rows exist but were never trained"
    return finding(fact, message, data={"checkpoint": fact.rows, "target": fact.rows})


@to_finding.register
def _lost(fact: LostTokens) -> Finding:
    return finding(
        fact,
        f"{fact.path} lacks {count(len(fact.tokens), 'token')} that the checkpoint was trained with: "
        f"{listing(map(repr, fact.tokens))}",
        Fix(f"Use the checkpoint's own vocabulary, {fact.old}"),
        data={"checkpoint": fact.rows, "target": fact.size},
        effect="it would load silently, but no text would reach their rows, and they could not be decoded",
    )


@to_finding.register
def _wrong_old(fact: WrongOldVocabulary) -> Finding:
    return finding(
        fact,
        f"--old-vocab {fact.path} gives {count(fact.size, 'row')} and the checkpoint has {fact.rows}, "
        "so it was trained with another one",
        data={"checkpoint": fact.rows, "target": fact.size},
    )


@to_finding.register
def _class_count(fact: OtherClassCount) -> Finding:
    return finding(
        fact,
        f"{fact.name} has {count(fact.classes, 'class', 'classes')}, "
        f"and {origin_has(fact.limit.origin)} {fact.limit.rows} rows",
        Fix("Start a new head with one output for each class", lossy=True),
        data={"field": fact.name, "checkpoint": fact.limit.rows, "target": fact.classes},
        effect="a model that is built for the data's classes would not load this head",
    )


def _noun(role: str) -> str:
    if role in ("tokens", "labels"):
        return role
    return f"{role} tokens" if role in WORD_ROLES else f"{role} ids"
