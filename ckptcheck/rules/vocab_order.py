"""Tokens or classes that have other ids than they had."""

from __future__ import annotations

from ckptcheck.compare.data.facts import ClassesMoved
from ckptcheck.compare.differences import FittedToAnother, OrderNotAsFrozen, VocabularyOrder
from ckptcheck.compare.side_by_side import OtherVersion
from ckptcheck.records.facts.locks import OrderNotAsLocked
from ckptcheck.records.findings import Finding, Fix
from ckptcheck.records.wording import count, evidence
from ckptcheck.rules.base import finding, to_finding
from ckptcheck.rules.tensor_words import reuse_advice, token_counts


@to_finding.register
def _order(fact: VocabularyOrder) -> Finding:
    embedding, new, old = fact.pairing
    assert old is not None
    changes, noun = fact.changes, "label" if embedding.role == "labels" else "token"
    message = f"{new.path} gives {count(len(changes.moved), noun)} other ids than {old.path} did"
    if not changes.moved:
        message = f"{new.path} gives {count(len(changes.usurping), 'id')} of {old.path} to other {noun}s"

    def remark(shown: str) -> str:
        index = new.ids[shown[1:-1]]
        former = old.tokens.get(index)
        return f"now id {index}, " + (
            "a row that was never trained" if former is None else f"the row of '{former}'"
        )

    return finding(
        fact,
        message,
        *reuse_advice(fact),
        data=token_counts(changes),
        evidence=evidence([f"'{token}'" for token in changes.moved or changes.usurping], remark),
        effect=f"it would load silently, and train with each such {noun} on another's row",
    )


@to_finding.register
def _not_as_frozen(fact: OrderNotAsFrozen) -> Finding:
    return finding(
        fact,
        f"{fact.path} gives its tokens other ids than it did when {fact.spec} was frozen",
        Fix("Put the earlier vocabulary back; or pass a copy as --old-vocab to see what moved"),
        Fix("Or, if the checkpoint was trained with the new one, freeze the spec again"),
        data={"moved": None},
        effect="a checkpoint from then would load silently, and train with tokens on others' rows",
    )


@to_finding.register
def _fitted_to_another(fact: FittedToAnother) -> Finding:
    return finding(
        fact,
        f"{fact.path} was fitted to another vocabulary than {fact.vocabulary}",
        Fix("Use the vocabulary that it was fitted to, or pass that as --old-vocab to see what moved"),
        data={"moved": None},
        effect="it would load silently, and its rows may stand for other tokens",
    )


@to_finding.register
def _other_version(fact: OtherVersion) -> Finding:
    old, new, changes = fact.old, fact.new, fact.changes
    if not fact.moves_tokens:
        change = f"adds {count(len(changes.added), 'token')} and drops {len(changes.removed)}"
        data = token_counts(changes) | {"checkpoint": old.size, "target": new.size}
        return finding(fact, f"{new.path} keeps the ids of {old.path}, {change}", data=data)
    cause = f"{count(len(changes.moved), 'token')} other ids than {old.path} does"
    if not changes.moved:
        cause = f"{count(len(changes.usurping), 'id')} of {old.path} to other tokens"
    return finding(
        fact,
        f"{new.path} gives {cause}",
        Fix("Keep the old ids, and append the new tokens at the end"),
        data=token_counts(changes),
        effect="data or weights made with one mean something else with the other",
    )


@to_finding.register
def _classes_moved(fact: ClassesMoved) -> Finding:
    ours, known = fact.classes.ids, fact.known
    return finding(
        fact,
        f"{fact.name} gives {count(len(fact.moved), 'class', 'classes')} other ids than {fact.model} does",
        Fix(f"Renumber the data: dataset.align_labels_with_mapping(label2id, {fact.name!r})"),
        data={"field": fact.name, "moved": len(fact.moved)},
        evidence=evidence(fact.moved, lambda n: f"{ours[n]} in the data, {known[n.casefold()]} in the model"),
        effect="it would train silently, teaching each such class to another's output",
    )


@to_finding.register
def _not_as_locked(fact: OrderNotAsLocked) -> Finding:
    return finding(
        fact,
        f"{fact.path} gives its tokens other ids than {fact.other} did",
        Fix(
            "Keep the old ids, and append new tokens at the end; to see what moved, check where the files are"
        ),
        data={"moved": None},
        effect="it would load silently, and train with tokens on others' rows",
    )
