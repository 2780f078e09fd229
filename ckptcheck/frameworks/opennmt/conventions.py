"""OpenNMT's word tables. Those after the first of a side hold features."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from ckptcheck.conventions.general import Conventions
from ckptcheck.records.checkpoint import Checkpoint
from ckptcheck.records.vocabulary import Embedding, Vocabulary

_TABLE = re.compile(r"(encoder|decoder)\.(word_lut|embeddings\.make_embedding\.emb_luts\.0)\.weight")
_ROLES = {"encoder": "source", "decoder": "target"}


class OpenNmtConventions(Conventions):
    name = "OpenNMT"

    def embeddings(self) -> list[Embedding]:
        return word_tables(self.checkpoint)

    def at_run_time(
        self, vocabularies: Sequence[Vocabulary], settings: Mapping[str, Any] | None = None
    ) -> list[Vocabulary]:
        # Its first releases call a word a label.
        return [replace(each, name=each.name.removesuffix(".Label")) for each in vocabularies]


def word_tables(checkpoint: Checkpoint) -> list[Embedding]:
    return [
        Embedding(_ROLES[found[1]], tensor.shape[0], {name: 0})
        for name, tensor in checkpoint.tensors.items()
        if (found := _TABLE.fullmatch(name)) and tensor.shape
    ]
