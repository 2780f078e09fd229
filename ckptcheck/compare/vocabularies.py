"""An embedding sized for another vocabulary, or whose rows would stand for other tokens."""

from __future__ import annotations

import operator
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, compress, repeat
from typing import TypeVar

from ckptcheck.compare.differences import (
    FittedToAnother,
    LostTokens,
    OrderNotAsFrozen,
    SizeOutcome,
    UntrainedTokens,
    VocabularyOrder,
    VocabularySize,
)
from ckptcheck.compare.matching import Match
from ckptcheck.compare.pairing import merge_shared
from ckptcheck.compare.special_ids import special_id_differences
from ckptcheck.compare.unsplit_tokens import no_longer_special
from ckptcheck.records.checkpoint import Checkpoint
from ckptcheck.records.facts import Fact, Severity
from ckptcheck.records.facts.locks import OrderNotAsLocked
from ckptcheck.records.token_order import are_comparable, revealed
from ckptcheck.records.vocabulary import Embedding, Pairing, TokenChanges, Vocabulary

# Code often adds a few rows of its own: padding, unknown, start and end.
MAX_SPARE_ROWS = 4
_ROUND_SIZES = (8, 64, 128)

_Entry = TypeVar("_Entry")


def changes_between(old: Vocabulary, new: Vocabulary) -> TokenChanges:
    old, new = revealed(old, new)
    # Most entries stand in the same place in both, and a walk is much quicker than a look-up for each.
    is_same = list(map(operator.eq, old.ids.items(), new.ids.items()))
    new_rest = list(_without_same(new.ids.items(), is_same))
    old_ids = [old.ids.get(token) for token, _ in new_rest]
    moved = [token for (token, now), was in zip(new_rest, old_ids, strict=True) if was not in (now, None)]
    unmatched = [token for (token, _), was in zip(new_rest, old_ids, strict=True) if was is None]
    added = [token for token in unmatched if token not in new.fillers]
    keeps_all = len(new.ids) - len(unmatched) == len(old.ids)
    gone = [] if keeps_all else [token for token in _without_same(old.ids, is_same) if token not in new.ids]
    removed = [token for token in gone if token not in old.fillers]
    vacated = {old.ids[token] for token in removed}
    if new.fillers.issuperset(moved):
        moved = []
    return TokenChanges(moved, added, removed, [token for token in added if new.ids[token] in vacated])


def _without_same(entries: Iterable[_Entry], is_same: Sequence[bool]) -> Iterator[_Entry]:
    """`is_same` may be shorter than `entries`."""
    return compress(entries, chain(map(operator.not_, is_same), repeat(True)))


def rows_needed(pairing: Pairing, match: Match) -> int:
    """The rows that the new model has, or will have once it is built from the new vocabulary."""
    embedding, new, old = pairing
    conventions = match.conventions
    for name, axis in embedding.axes.items():
        if name in match.pairs and axis < len(shape := match.new[match.pairs[name]].shape):
            return shape[axis] if match.new[match.pairs[name]].layout != "lazy" else embedding.rows
    if new.allows_padding or (conventions.allows_padding and embedding.role != "labels"):
        return max(new.size, embedding.rows)
    if old is None or conventions.knows_added_rows:
        return new.size
    # Whatever the code added to the old vocabulary, it adds to the new one.
    return new.size + embedding.rows - old.size


def vocabulary_differences(
    match: Match, pairings: Sequence[Pairing], stop_ids: Sequence[object]
) -> Iterator[Fact]:
    """`stop_ids` are those at which generation ends."""
    resized: set[str] = set()
    for pairing in merge_shared(pairings):
        difference = _difference(pairing, pairings, match)
        if difference is None and pairing.old is None and fitted_mark(pairing, match.checkpoint):
            axes = tuple(pairing.embedding.axes)
            difference = FittedToAnother(
                match.checkpoint.path, pairing.new.path, keys=axes, severity="warning"
            )
        if difference:
            yield difference
        if pairing.old:
            yield from no_longer_special(pairing.old, pairing.new)
        if isinstance(difference, VocabularySize) and difference.is_error:
            resized.update(difference.keys)
        # A model with settings of its own replaces the saved ids.
        if not match.model.settings and (difference is None or difference.severity == "note"):
            yield from special_id_differences(pairing, match.conventions, stop_ids)
    # Where the old vocabulary was found, or the size differs too, that comparison has said it all.
    for embedding, new, old in pairings:
        if not match.model.kept_orders.get(new.path, True) and not old and resized.isdisjoint(embedding.axes):
            severity: Severity = "note" if _is_allowed(embedding, match) else "error"
            yield OrderNotAsFrozen(new.path, match.model.path, keys=tuple(embedding.axes), severity=severity)


def fitted_mark(pairing: Pairing, checkpoint: Checkpoint) -> str | None:
    """The fingerprint of the vocabulary that `fix` gave these rows. It outranks any file."""
    return next(
        (checkpoint.fitted[name] for name in pairing.embedding.axes if name in checkpoint.fitted), None
    )


def _difference(pairing: Pairing, pairings: Sequence[Pairing], match: Match) -> Fact | None:
    """At most one for each vocabulary: its size if that differs, or else its order."""
    embedding, new, old = pairing
    path, names = match.checkpoint.path, tuple(embedding.axes)
    needed = max(rows_needed(pairing, match), new.size)
    changes = changes_between(old, new) if old and are_comparable(old, new) else None
    difference: Fact
    if needed != embedding.rows:
        severity, outcome = _size_verdict(pairing, needed, match)
        difference = VocabularySize(
            path,
            match,
            names,
            embedding.rows,
            needed,
            pairing,
            pairings,
            changes,
            outcome,
            keys=names,
            severity=severity,
        )
    elif changes and (changes.moved or changes.usurping):
        difference = VocabularyOrder(path, match, names, pairing, pairings, changes, keys=names)
    elif old and not changes:
        difference = OrderNotAsLocked(new.path, old.path, keys=names)
    elif old and changes and changes.removed:
        lost = changes.removed
        difference = LostTokens(new.path, old.path, lost, needed, new.size, keys=names, severity="warning")
    elif changes and changes.added:
        return UntrainedTokens(new.path, len(changes.added), needed, severity="note")
    else:
        return None
    return replace(difference, severity="note") if _is_allowed(embedding, match) else difference


def _is_allowed(embedding: Embedding, match: Match) -> bool:
    return bool(embedding.axes) and all(map(match.allows, embedding.axes))


def _size_verdict(pairing: Pairing, needed: int, match: Match) -> tuple[Severity, SizeOutcome]:
    embedding, new, old = pairing
    conventions = match.conventions
    spare = embedding.rows - needed
    is_built = any(name in match.pairs for name in embedding.axes)
    is_own = os.path.dirname(os.path.abspath(new.path)) == os.path.abspath(conventions.checkpoint.folder.path)
    if spare == -1 and is_own and not is_built and new.specials.get("mask") == embedding.rows:
        # Some published models were fine-tuned without that row.
        return "note", "mask row"
    if spare < 0 and (new.allows_padding or conventions.allows_padding) and not is_built:
        return "error", "index error"
    if spare < 0 or is_built or old or conventions.knows_added_rows:
        return "error", "size mismatch"
    if any(embedding.rows % size == 0 and spare < size for size in _ROUND_SIZES) and new.counts is None:
        return "note", "padding"
    if spare <= MAX_SPARE_ROWS or embedding.certain:
        return "warning", "unless code adds rows"
    return "error", "size mismatch"
