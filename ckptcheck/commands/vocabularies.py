"""Pair vocabularies with a checkpoint's embeddings, and find those that it was trained with."""

from __future__ import annotations

import os
from collections.abc import Sequence

from ckptcheck.compare.differences import WrongOldVocabulary
from ckptcheck.compare.matching import Match
from ckptcheck.compare.pairing import pair, same_tokens
from ckptcheck.compare.vocabularies import fitted_mark
from ckptcheck.conventions.general import Conventions
from ckptcheck.conventions.old_vocabularies import Candidates, at_saved_paths, old_vocabularies
from ckptcheck.formats.checkpoints.parts import read_table
from ckptcheck.records.checkpoint import Checkpoint
from ckptcheck.records.errors import Fault
from ckptcheck.records.locking import lockable
from ckptcheck.records.log import Log
from ckptcheck.records.model import Model
from ckptcheck.records.roles import WORD_ROLES
from ckptcheck.records.source import Source
from ckptcheck.records.token_order import agree, revealed
from ckptcheck.records.vocabulary import Embedding, Pairing, Vocabulary
from ckptcheck.records.wording import listing

# A clone or a copy writes its files within moments of each other, in any order.
MIN_AGE_SECONDS = 10


def pair_vocabularies(match: Match, old_vocab: str | None, log: Log) -> list[Pairing]:
    """One pairing for each embedding that a vocabulary of the model serves."""
    for vocabulary in match.model.vocabularies:
        log.take(vocabulary.remarks)
        if vocabulary.refused:
            log.skip(
                "embedding-rows", f"embedding rows against {vocabulary.path}", "the file must be fixed first"
            )
    pairings = [pairing for pairing in _pair(match, log) if not pairing.new.refused]
    if pairings:
        paths = dict.fromkeys(pairing.new.path for pairing in pairings)
        log.check(f"embedding rows against {listing(paths, 4)}", *paths)
    _log_other_side(match, pairings, log)
    return _with_old(pairings, match.conventions, old_vocab, log)


def _log_other_side(match: Match, pairings: Sequence[Pairing], log: Log) -> None:
    """A folder that has the dictionary of one side may have lost the other's."""
    model, roles = match.model, {pairing.embedding.role for pairing in pairings}
    if (
        model.tensors is not None
        or roles.isdisjoint(WORD_ROLES)
        or any(v.refused for v in model.vocabularies)
    ):
        return
    is_one_file = any(vocabulary.path == model.path for vocabulary in model.vocabularies)
    for embedding in match.conventions.embeddings():
        if embedding.role in ("source", "target") and embedding.role not in roles:
            what = f"the rows of {listing(embedding.axes, 1)}"
            log.skip(
                "embedding-rows",
                what,
                f"{model.path} has no {embedding.role} vocabulary",
                matters=not is_one_file,
            )


def own_vocabularies(conventions: Conventions, given: str | None) -> list[Pairing]:
    """Each embedding with the vocabulary that it was trained with, as far as that is found."""
    embeddings = conventions.embeddings()
    waiting = [embedding for embedding in embeddings if embedding.role not in ("positions", "types")]
    found = []
    for candidates in old_vocabularies(conventions, given) if waiting else ():
        for pairing in pair(embeddings, candidates.usable(conventions)):
            embedding, vocabulary, _ = pairing
            # A tokenizer that was saved with the model is its own, even where it has outgrown the rows.
            is_part = (
                candidates.place == "beside"
                and vocabulary.allows_padding
                and "config" in conventions.checkpoint.companions
            )
            if embedding in waiting and (
                is_part or _could_be_old(vocabulary, embedding, candidates, conventions)
            ):
                waiting.remove(embedding)
                found.append(pairing)
        if not waiting:
            break
    return found


def stop_ids(checkpoint: Checkpoint) -> list[object]:
    """Those at which generation ends."""
    source = checkpoint.companions.get("generation_config")
    try:
        stated = read_table(source).get("eos_token_id") if source else None
    except Fault:
        return []  # The loader does without a damaged one too.
    return stated if isinstance(stated, list) else [stated]


def _pair(match: Match, log: Log) -> list[Pairing]:
    conventions, target = match.conventions, match.model
    embeddings = conventions.embeddings()
    if target.bindings:
        return _bound(embeddings, target, match)
    vocabularies = conventions.at_run_time(target.vocabularies, target.settings)
    pairings = pair(embeddings, vocabularies)
    for vocabulary in vocabularies:
        if not vocabulary.refused and not any(same_tokens(vocabulary, pairing.new) for pairing in pairings):
            why = "names and sizes do not tell which tensor it indexes; a model spec can say so"
            log.skip("embedding-rows", f"embedding rows against {vocabulary.path}", why)
    return pairings


def _bound(embeddings: Sequence[Embedding], target: Model, match: Match) -> list[Pairing]:
    old_names = {new: old for old, new in match.pairs.items()}
    pairings = []
    for vocabulary, bound in target.bindings:
        axes = {old_names[name]: axis for name, axis in bound.items() if name in old_names}
        sizes = {
            name: match.old[name].shape[axis]
            for name, axis in axes.items()
            if axis < len(match.old[name].shape)
        }
        if sizes:
            first = next(iter(sizes))
            role = next((embedding.role for embedding in embeddings if first in embedding.axes), "tokens")
            axes = {name: axes[name] for name, size in sizes.items() if size == sizes[first]}
            pairings.append(Pairing(Embedding(role, sizes[first], axes), vocabulary))
    return pairings


def _with_old(
    pairings: list[Pairing], conventions: Conventions, given: str | None, log: Log
) -> list[Pairing]:
    searches = [_OldVocabularySearch(pairing, conventions) for pairing in pairings]
    places = old_vocabularies(conventions, given)
    while (waiting := [search for search in searches if search.old is None]) and (
        place := next(places, None)
    ):
        usable = place.usable(conventions)
        for search in waiting:
            search.consider(usable, place, log)
    compared: dict[str, None] = {}
    gaps: dict[tuple[str, bool], dict[str, None]] = {}
    for search in searches:
        paths = compared if search.gap is None else gaps.setdefault(search.gap, {})
        paths[search.pairing.new.path] = None
    if compared:
        log.check(f"token order against {listing(compared, 4)}")
    for (why, matters), paths in gaps.items():
        log.skip("token-order", f"token order of {listing(paths)}", why, matters=matters)
    return [search.found() for search in searches]


class _OldVocabularySearch:
    def __init__(self, pairing: Pairing, conventions: Conventions) -> None:
        self.pairing, self._conventions = pairing, conventions
        self._mark = fitted_mark(pairing, conventions.checkpoint)
        self.old = pairing.new if self._mark and self._mark == pairing.new.fingerprint else None
        # Why the order has not been compared, and whether that matters.
        self.gap = None if self.old else ("the old vocabulary was not found; pass --old-vocab", True)

    def found(self) -> Pairing:
        if self.old is None:
            return self.pairing
        old, new = revealed(self.old, self.pairing.new)
        return self.pairing._replace(new=new, old=old)

    def consider(self, usable: list[Vocabulary], place: Candidates, log: Log) -> None:
        embedding, new, _ = self.pairing
        old = _counterpart(self.pairing, usable, place, self._conventions)
        if old is None:
            return
        is_given, checkpoint = place.place == "given", self._conventions.checkpoint
        if self._mark and not is_given and self._mark != old.fingerprint:
            self.gap = (
                "the checkpoint was fitted to a vocabulary that was not found; pass --old-vocab",
                True,
            )
        elif not _could_be_old(old, embedding, place, self._conventions):
            self.gap = (
                f"{old.path} does not fit the checkpoint either; pass the old one as --old-vocab",
                True,
            )
            if is_given:
                log.add(WrongOldVocabulary(old.path, old.size, embedding.rows, severity="warning"))
        elif not _is_same_file(old, new) and (old.order or new.order) and agree(old, new) is None:
            self.gap = (f"the lock's digests do not tell whether it starts as {old.path} does", True)
        elif not _is_same_file(old, new):
            self.old, self.gap = old, None
        elif is_given or place.place == "inside" or (place.place == "beside" and checkpoint.source.is_dir()):
            self.old = old
            self.gap = ("it is the checkpoint's own, and a file compared with itself proves nothing", False)
        elif _is_named_and_older(old, self._conventions):
            self.gap = ("it is the file that the checkpoint names, and has not changed since", False)
        else:
            self.gap = ("a file rebuilt in place looks the same; pass a copy from then as --old-vocab", True)


def _counterpart(
    pairing: Pairing, usable: list[Vocabulary], candidates: Candidates, conventions: Conventions
) -> Vocabulary | None:
    embedding, new, _ = pairing
    by_role = [v for v in usable if v.role and v.role == embedding.role]
    by_name = [v for v in usable if v.name == new.name and not _is_same_file(v, new)]
    if len(by_role or by_name) == 1:
        return (by_role or by_name)[0]
    others = [v for v in usable if not _is_same_file(v, new)]
    for choices in (others, usable):
        guesses = pair(conventions.embeddings(), choices)
        if found := [p.new for p in guesses if p.embedding.axes.keys() & embedding.axes.keys()]:
            return found[0]
    is_only_choice = candidates.place == "given" and len(usable) == 1 and not usable[0].role
    return (
        usable[0]
        if is_only_choice and embedding.role in WORD_ROLES and usable[0].size == embedding.rows
        else None
    )


def _could_be_old(
    old: Vocabulary, embedding: Embedding, candidates: Candidates, conventions: Conventions
) -> bool:
    if old.size == embedding.rows or old.size - 1 == embedding.rows == old.specials.get("mask"):
        return True
    may_have_spare_rows = (
        old.allows_padding or conventions.allows_padding or candidates.place in ("given", "inside")
    )
    return old.size < embedding.rows and may_have_spare_rows and not conventions.knows_added_rows


def _is_named_and_older(vocabulary: Vocabulary, conventions: Conventions) -> bool:
    checkpoint = conventions.checkpoint
    if not (os.path.isfile(vocabulary.path) and checkpoint.files and checkpoint.files[0].is_local):
        return False
    if not any(_is_same_file(named, vocabulary) for named in at_saved_paths(conventions)):
        return False

    # A clone keeps no dates, so a lock records the answer for these very tokens.
    @lockable("saved after")
    def is_saved_after(weights: Source, _tokens: str) -> bool:
        return os.path.getmtime(weights.path) - os.path.getmtime(vocabulary.path) >= MIN_AGE_SECONDS

    return is_saved_after(checkpoint.files[0], vocabulary.fingerprint)


def _is_same_file(one: Vocabulary, other: Vocabulary) -> bool:
    return os.path.realpath(one.path) == os.path.realpath(other.path)
