"""Pad, start and end tokens on which the config and the tokenizer disagree."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ckptcheck.conventions.general import Conventions
from ckptcheck.records.facts import Fact
from ckptcheck.records.roles import WORD_ROLES
from ckptcheck.records.vocabulary import Pairing, Vocabulary


class SpecialIdDiffers(Fact):
    """The config gives a special token an id that has no row, or that is another token's."""

    rule = "special-token"
    purpose: str
    stated: int
    pairing: Pairing
    # A pad id that names another marker costs at most that marker's row.
    is_marker: bool = False


class PadIsEnd(Fact):
    """A tokenizer that pads with its end token."""

    rule = "special-token"
    vocabulary: Vocabulary


class FrozenRows(Fact):
    """Tokens that were added for an adapter which does not train their rows."""

    rule = "special-token"
    vocabulary: Vocabulary
    tokens: Sequence[str]


def special_id_differences(
    pairing: Pairing, conventions: Conventions, stop_ids: Sequence[object]
) -> Iterator[Fact]:
    """For a vocabulary that otherwise fits its embedding. `stop_ids` are those at which generation ends."""
    embedding, vocabulary, _ = pairing
    if embedding.role not in WORD_ROLES or embedding.role == "source":
        return
    checkpoint = conventions.checkpoint
    config = checkpoint.companions.get("config", checkpoint.source).path
    for purpose, stated in conventions.special_ids().items():
        own = vocabulary.specials.get(purpose)
        if stated >= embedding.rows:
            is_fatal = conventions.needs_row_for(purpose)
            yield SpecialIdDiffers(config, purpose, stated, pairing, severity="error" if is_fatal else "note")
        elif purpose in ("pad", "eos") and own is not None and own != stated >= 0:
            if purpose == "eos" and own in stop_ids:
                continue
            is_marker = purpose == "pad" and stated in vocabulary.specials.values()
            is_harmless = is_marker and not conventions.counts_positions_from_pad
            yield SpecialIdDiffers(
                config, purpose, stated, pairing, is_marker, severity="note" if is_harmless else "warning"
            )


def pad_is_end(vocabulary: Vocabulary) -> Iterator[Fact]:
    pad = vocabulary.specials.get("pad")
    if vocabulary.allows_padding and pad is not None and pad == vocabulary.specials.get("eos"):
        yield PadIsEnd(vocabulary.path, vocabulary, severity="note")
