"""The vocabulary that a GGUF file carries in its metadata."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ckptcheck.formats.vocabularies.tokenizer import placeholders
from ckptcheck.records.source import Source
from ckptcheck.records.vocabulary import Vocabulary

_PURPOSES = {
    "bos": "bos",
    "eos": "eos",
    "unk": "unknown",
    "pad": "padding",
    "sep": "seperator",
    "mask": "mask",
}


def read(source: Source) -> list[Vocabulary]:
    if source.read(0, 4) != b"GGUF":
        return []
    from ckptcheck.formats.checkpoints.gguf_file import read_metadata

    return in_metadata(read_metadata(source), source.path)


def in_metadata(metadata: Mapping[str, Any], path: str) -> list[Vocabulary]:
    tokens = metadata.get("tokenizer.ggml.tokens")
    if not isinstance(tokens, list) or not tokens or not all(isinstance(token, str) for token in tokens):
        return []
    # The converter fills the embedding's spare rows with tokens that the tokenizer never had.
    size = len(tokens)
    while size > 1 and tokens[size - 1] == f"[PAD{size - 1}]":
        size -= 1
    ids = {token: index for index, token in enumerate(tokens[:size])}
    stated = {purpose: metadata.get(f"tokenizer.ggml.{word}_token_id") for purpose, word in _PURPOSES.items()}
    specials = {
        purpose: index for purpose, index in stated.items() if type(index) is int and 0 <= index < size
    }
    return [
        Vocabulary(
            path,
            "gguf",
            ids,
            size,
            "tokenizer",
            "tokens",
            specials,
            fillers=placeholders(ids),
            allows_padding=True,
        )
    ]
