"""Pad, start and end tokens on which the config and the tokenizer disagree, and rows that stay untrained."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ckptcheck.frameworks.general import Framework
from ckptcheck.records.findings import Finding, Fix
from ckptcheck.records.roles import WORD_ROLES
from ckptcheck.records.vocabulary import Pairing, Vocabulary
from ckptcheck.records.wording import count, listing

_EFFECTS = {
    "pad": "the model would take real tokens for padding, and padding for real tokens",
    "eos": "it would learn to end with one token, while generation waits for the other",
}


def special_ids(pairing: Pairing, framework: Framework, stop_ids: Sequence[object]) -> Iterator[Finding]:
    """For a vocabulary that otherwise fits its embedding. `stop_ids` are those at which generation ends."""
    embedding, vocabulary, _ = pairing
    if embedding.role not in WORD_ROLES or embedding.role == "source":
        return
    checkpoint = framework.checkpoint
    config = checkpoint.companions.get("config", checkpoint.source).path
    for purpose, stated in framework.special_ids().items():
        own, name = vocabulary.specials.get(purpose), f"{purpose}_token_id"
        data = {"setting": name, "checkpoint": stated, "target": own}
        fixes = (Fix(f"Set {name} to {'an id that has a row' if own is None else own} in {config}"),)
        if stated >= embedding.rows:
            is_fatal = framework.needs_row_for(purpose)
            yield Finding(
                "special-token",
                "error" if is_fatal else "note",
                f"{config} sets {name} to {stated}, and the embedding has {count(embedding.rows, 'row')}",
                config,
                data=data,
                effect="the model could not be built or run" if is_fatal else "no token ever has that id",
                fixes=fixes,
            )
        elif purpose in _EFFECTS and own is not None and own != stated >= 0:
            if purpose == "eos" and own in stop_ids:
                continue
            # A pad id that names another marker costs at most that marker's row.
            is_marker = purpose == "pad" and stated in vocabulary.specials.values()
            yield Finding(
                "special-token",
                "note" if is_marker and not framework.counts_positions_from_pad else "warning",
                f"{config} sets {name} to {_named(stated, vocabulary)}, "
                f"and {vocabulary.path} uses {_named(own, vocabulary)}",
                config,
                data=data,
                effect=None if is_marker else _EFFECTS[purpose],
                fixes=fixes,
            )


def pad_is_end(vocabulary: Vocabulary) -> Iterator[Finding]:
    pad = vocabulary.specials.get("pad")
    if vocabulary.allows_padding and pad is not None and pad == vocabulary.specials.get("eos"):
        yield Finding(
            "special-token",
            "note",
            f"{vocabulary.path} pads with its end token, {_named(pad, vocabulary)}",
            vocabulary.path,
            data={"pad": pad, "eos": pad},
            effect="a collator that masks labels by the pad id masks each end too, so none is learnt",
            fixes=(Fix("Give it a pad token of its own, or mask labels by the attention mask"),),
        )


def frozen_rows(adapter: str, vocabulary: Vocabulary, tokens: Sequence[str]) -> Iterator[Finding]:
    if tokens:
        yield Finding(
            "special-token",
            "note",
            f"{vocabulary.path} adds {listing(tokens)}, and {adapter} leaves "
            f"{'its row' if len(tokens) == 1 else 'their rows'} frozen",
            adapter,
            data={"count": len(tokens), "ids": [vocabulary.ids[token] for token in tokens]},
            effect="the embedding is not trained, so such a token keeps its starting values",
            fixes=(Fix("List the ids in trainable_token_indices, or the embedding in modules_to_save"),),
        )


def _named(index: int, vocabulary: Vocabulary) -> str:
    token = vocabulary.tokens.get(index)
    return str(index) if token is None else f"{index} ('{token[:40]}')"
