"""A speech recogniser's decoder has a row for each token, and a last one for the blank."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from ckptcheck.conventions.general import Conventions
from ckptcheck.conventions.resuming import table_at
from ckptcheck.formats.vocabularies import read_file
from ckptcheck.records.checkpoint import Checkpoint
from ckptcheck.records.source import Source
from ckptcheck.records.vocabulary import Embedding, Vocabulary

_BY_TOKEN = re.compile(
    r"(decoder\.prediction\.embed|joint\.joint_net\.\d+|(ctc_)?decoder\.decoder_layers\.0)\.(weight|bias)"
)


class NemoSpeechConventions(Conventions):
    name = "NeMo"

    def embeddings(self) -> list[Embedding]:
        rows = _rows(self.checkpoint)
        # A joint that also predicts durations has further rows.
        least = min(rows.values())
        return [Embedding("tokens", least, {name: 0 for name, size in rows.items() if size == least})]

    def at_run_time(
        self, vocabularies: Sequence[Vocabulary], settings: Mapping[str, Any] | None = None
    ) -> list[Vocabulary]:
        loaded = (replace(self._as_loaded(each), allows_padding=False) for each in vocabularies)
        return [each.extended(["<blank>"], self.name) for each in loaded]

    def _as_loaded(self, vocabulary: Vocabulary) -> Vocabulary:
        """Beside a SentencePiece model lies a `vocab.txt` with its pieces respelled, which gives no ids."""
        folder, name = os.path.split(vocabulary.path)
        model = Source(os.path.join(folder, "tokenizer.model"))
        is_pieces = table_at(self.checkpoint.settings, "tokenizer").get("type") != "wpe"
        if name == "vocab.txt" and is_pieces and model.is_file():
            return next(iter(read_file(model)), vocabulary)
        return vocabulary


def speech_conventions(checkpoint: Checkpoint) -> Conventions | None:
    """A classifier has the same last layer, and no vocabulary."""
    has_tokens = "tokenizer" in checkpoint.companions or "vocabulary" in checkpoint.saved
    return NemoSpeechConventions(checkpoint) if has_tokens and _rows(checkpoint) else None


def _rows(checkpoint: Checkpoint) -> dict[str, int]:
    return {
        name: t.shape[0] for name, t in checkpoint.tensors.items() if _BY_TOKEN.fullmatch(name) and t.shape
    }
