"""Tokens that were added for an adapter's training, and whether it trains their rows."""

from __future__ import annotations

from collections.abc import Sequence

from ckptcheck.commands.vocabularies import own_vocabularies
from ckptcheck.compare.special_ids import FrozenRows
from ckptcheck.frameworks import conventions_of
from ckptcheck.frameworks.peft import tensors as peft
from ckptcheck.records.checkpoint import Checkpoint
from ckptcheck.records.log import Log
from ckptcheck.records.roles import WORD_ROLES
from ckptcheck.records.vocabulary import Vocabulary


def check_added_tokens(
    adapter: Checkpoint, base: Checkpoint | None, vocabularies: Sequence[Vocabulary], log: Log
) -> None:
    for vocabulary in (vocabulary for vocabulary in vocabularies if vocabulary.role == "tokens"):
        added = _added(adapter, base, vocabulary)
        if added is None:
            why = "its base is not on this machine, so the tokens that are new are not known"
            log.skip("embedding-rows", f"whether {adapter.path} trains added tokens", why, matters=False)
            continue
        frozen = [
            t for t in added if not peft.trains_row(adapter.settings, adapter.tensors, vocabulary.ids[t])
        ]
        if frozen:
            log.add(FrozenRows(adapter.path, vocabulary, frozen, severity="note"))


def _added(adapter: Checkpoint, base: Checkpoint | None, vocabulary: Vocabulary) -> list[str] | None:
    if base is None:
        # PEFT saves the embedding unasked only after a resize.
        return (
            list(vocabulary.added)
            if any(map(peft.is_word_table, peft.whole_tensors(adapter.tensors)))
            else None
        )
    conventions = conventions_of(base)
    known = [p.new for p in own_vocabularies(conventions, None) if p.embedding.role in WORD_ROLES]
    if known:
        return [token for token in vocabulary.ids if token not in known[0].ids]
    rows = max((e.rows for e in conventions.embeddings() if e.role in WORD_ROLES), default=vocabulary.size)
    return [token for token, index in vocabulary.ids.items() if index >= rows]
