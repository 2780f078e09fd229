"""Special tokens on which two sides disagree, and rows that stay untrained."""

from __future__ import annotations

from ckptcheck.compare.special_ids import FrozenRows, PadIsEnd, SpecialIdDiffers
from ckptcheck.compare.unsplit_tokens import NoLongerSpecial
from ckptcheck.records.findings import Finding, Fix
from ckptcheck.records.vocabulary import Vocabulary
from ckptcheck.records.wording import count, listing
from ckptcheck.rules.base import finding, to_finding

_EFFECTS = {
    "pad": "the model would take real tokens for padding, and padding for real tokens",
    "eos": "it would learn to end with one token, while generation waits for the other",
}


@to_finding.register
def _differs(fact: SpecialIdDiffers) -> Finding:
    embedding, vocabulary, _ = fact.pairing
    own, name = vocabulary.specials.get(fact.purpose), f"{fact.purpose}_token_id"
    if own is None or fact.stated >= embedding.rows:
        clash = f"{fact.stated}, and the embedding has {count(embedding.rows, 'row')}"
        effect = "the model could not be built or run" if fact.is_error else "no token ever has that id"
    else:
        clash = f"{_named(fact.stated, vocabulary)}, and {vocabulary.path} uses {_named(own, vocabulary)}"
        effect = "" if fact.is_marker else _EFFECTS[fact.purpose]
    return finding(
        fact,
        f"{fact.path} sets {name} to {clash}",
        Fix(f"Set {name} to {'an id that has a row' if own is None else own} in {fact.path}"),
        data={"setting": name, "checkpoint": fact.stated, "target": own},
        effect=effect or None,
    )


@to_finding.register
def _pad_is_end(fact: PadIsEnd) -> Finding:
    pad = fact.vocabulary.specials["pad"]
    return finding(
        fact,
        f"{fact.path} pads with its end token, {_named(pad, fact.vocabulary)}",
        Fix("Give it a pad token of its own, or mask labels by the attention mask"),
        data={"pad": pad, "eos": pad},
        effect="a collator that masks labels by the pad id masks each end too, so none is learnt",
    )


@to_finding.register
def _frozen_rows(fact: FrozenRows) -> Finding:
    rows = "its row" if len(fact.tokens) == 1 else "their rows"
    return finding(
        fact,
        f"{fact.vocabulary.path} adds {listing(fact.tokens)}, and {fact.path} leaves {rows} frozen",
        Fix("List the ids in trainable_token_indices, or the embedding in modules_to_save"),
        data={"count": len(fact.tokens), "ids": [fact.vocabulary.ids[token] for token in fact.tokens]},
        effect="the embedding is not trained, so such a token keeps its starting values",
    )


@to_finding.register
def _no_longer_special(fact: NoLongerSpecial) -> Finding:
    return finding(
        fact,
        f"{fact.path} does not keep {listing(fact.tokens)} in one piece, as {fact.old.path} does",
        Fix("Add them again with add_special_tokens, and save the tokenizer as tokenizer.json"),
        data={"count": len(fact.tokens), "ids": [fact.old.ids[token] for token in fact.tokens]},
        effect="such a token may silently be cut into pieces, so that its row is never used",
    )


def _named(index: int, vocabulary: Vocabulary) -> str:
    token = vocabulary.tokens.get(index)
    return str(index) if token is None else f"{index} ('{token[:40]}')"
