"""Set vocabularies against a checkpoint's embeddings, and against the vocabularies it was trained with."""

from __future__ import annotations

import os
from collections.abc import Sequence

from ckptcheck.formats.checkpoints.companions import read_table
from ckptcheck.frameworks.general import Framework
from ckptcheck.frameworks.old_vocabularies import Candidates, old_vocabularies
from ckptcheck.records.errors import Fault
from ckptcheck.records.findings import Finding
from ckptcheck.records.fitting import fingerprint
from ckptcheck.records.log import Log
from ckptcheck.records.roles import WORD_ROLES
from ckptcheck.records.target import Target
from ckptcheck.records.vocabulary import Embedding, Pairing, Vocabulary
from ckptcheck.records.wording import count, listing
from ckptcheck.rules.frozen_order import fitted_to_another
from ckptcheck.rules.matching import Match
from ckptcheck.rules.pairing import merge_shared, pair, same_tokens
from ckptcheck.rules.special_tokens import special_ids
from ckptcheck.rules.vocabulary_fit import vocabulary_fit


def check_vocabularies(
    framework: Framework, target: Target, match: Match, old_vocab: str | None, log: Log
) -> list[Pairing]:
    """Returns one pairing for each embedding that a vocabulary serves."""
    for vocabulary in target.vocabularies:
        log.take(vocabulary.remarks)
        if vocabulary.refused:
            log.skip(f"embedding rows against {vocabulary.path}", "the file must be mended first")
    pairings = [pairing for pairing in _pair(framework, target, match, log) if not pairing.new.refused]
    pairings = _with_old(pairings, framework, old_vocab, log)
    for pairing in merge_shared(pairings):
        findings = list(vocabulary_fit(pairing, pairings, framework, match))
        if not findings and not pairing.old and _recorded(pairing, framework):
            findings.append(fitted_to_another(pairing, framework.checkpoint.path))
        log.add(*findings)
        # A target with settings of its own replaces the saved ids.
        if not target.settings and all(finding.severity == "note" for finding in findings):
            check_special_ids([pairing], framework, log)
    for what, done in (("embedding rows", pairings), ("token order", [p for p in pairings if p.old])):
        if done:
            log.check(f"{what} against {listing(dict.fromkeys(pairing.new.path for pairing in done), 4)}")
    return pairings


def own_vocabularies(framework: Framework, given: str | None) -> list[Pairing]:
    """Each embedding with the vocabulary that it was trained with, as far as that is found."""
    embeddings = framework.embeddings()
    waiting = [embedding for embedding in embeddings if embedding.role not in ("positions", "types")]
    found = []
    for candidates in old_vocabularies(framework, given) if waiting else ():
        for pairing in pair(embeddings, candidates.usable(framework)):
            embedding, vocabulary, _ = pairing
            # A tokenizer that was saved with the model is its own, even where it has outgrown the rows.
            is_part = (
                candidates.place == "beside"
                and vocabulary.allows_padding
                and "config" in framework.checkpoint.companions
            )
            if embedding in waiting and (
                is_part or _could_be_old(vocabulary, embedding, candidates, framework)
            ):
                waiting.remove(embedding)
                found.append(pairing)
        if not waiting:
            break
    return found


def check_special_ids(pairings: Sequence[Pairing], framework: Framework, log: Log) -> None:
    for pairing in pairings if framework.special_ids() else ():
        log.add(*special_ids(pairing, framework, _stop_ids(framework)))


def _stop_ids(framework: Framework) -> list[object]:
    source = framework.checkpoint.companions.get("generation_config")
    try:
        stated = read_table(source).get("eos_token_id") if source else None
    except Fault:
        return []  # The loader does without a damaged one too.
    return stated if isinstance(stated, list) else [stated]


def _pair(framework: Framework, target: Target, match: Match, log: Log) -> list[Pairing]:
    embeddings = framework.embeddings()
    if target.bindings:
        return _bound(embeddings, target, match)
    vocabularies = framework.at_run_time(target.vocabularies, target.settings)
    pairings = pair(embeddings, vocabularies)
    for vocabulary in vocabularies:
        if not vocabulary.refused and not any(same_tokens(vocabulary, pairing.new) for pairing in pairings):
            why = "names and sizes do not tell which tensor it indexes; a model spec can say so"
            log.skip(f"embedding rows against {vocabulary.path}", why)
    return pairings


def _bound(embeddings: Sequence[Embedding], target: Target, match: Match) -> list[Pairing]:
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


def _with_old(pairings: list[Pairing], framework: Framework, given: str | None, log: Log) -> list[Pairing]:
    why = ["the old vocabulary was not found; pass --old-vocab"] * len(pairings)
    marks = [_recorded(pairing, framework) for pairing in pairings]
    for number, (pairing, mark) in enumerate(zip(pairings, marks, strict=True)):
        if mark and mark == fingerprint(pairing.new):
            pairings[number] = pairing._replace(old=pairing.new)
    for candidates in () if all(pairing.old for pairing in pairings) else old_vocabularies(framework, given):
        usable = candidates.usable(framework)
        for number, pairing in enumerate(pairings):
            old = None if pairing.old else _counterpart(pairing, usable, candidates, framework)
            if old is None:
                continue
            if marks[number] and candidates.place != "given" and marks[number] != fingerprint(old):
                why[number] = "the checkpoint was fitted to a vocabulary that was not found; pass --old-vocab"
            elif not _could_be_old(old, pairing.embedding, candidates, framework):
                why[number] = (
                    f"{old.path} does not fit the checkpoint either; pass the old one as --old-vocab"
                )
                if given:
                    log.add(_wrong_old_vocabulary(old, pairing.embedding))
            elif _is_trusted(old, pairing.new, candidates, framework):
                pairings[number] = pairing._replace(old=old)
            else:
                why[number] = "a file rebuilt in place looks the same; pass a copy from then as --old-vocab"
        if all(pairing.old for pairing in pairings):
            break
    for reason in dict.fromkeys(why):
        paths = [p.new.path for p, other in zip(pairings, why, strict=True) if other == reason and not p.old]
        if paths:
            log.skip(f"token order of {listing(dict.fromkeys(paths))}", reason)
    return pairings


def _recorded(pairing: Pairing, framework: Framework) -> str | None:
    """The fingerprint of the vocabulary that `fix` gave these rows. It outranks any file."""
    fitted = framework.checkpoint.fitted
    return next((fitted[name] for name in pairing.embedding.axes if name in fitted), None)


def _counterpart(
    pairing: Pairing, usable: list[Vocabulary], candidates: Candidates, framework: Framework
) -> Vocabulary | None:
    embedding, new, _ = pairing
    by_role = [v for v in usable if v.role and v.role == embedding.role]
    by_name = [v for v in usable if v.name == new.name and not _is_same_file(v, new)]
    if len(by_role or by_name) == 1:
        return (by_role or by_name)[0]
    others = [v for v in usable if not _is_same_file(v, new)]
    for choices in (others, usable):
        guesses = pair(framework.embeddings(), choices)
        if found := [p.new for p in guesses if p.embedding.axes.keys() & embedding.axes.keys()]:
            return found[0]
    is_only_choice = candidates.place == "given" and len(usable) == 1 and not usable[0].role
    return (
        usable[0]
        if is_only_choice and embedding.role in WORD_ROLES and usable[0].size == embedding.rows
        else None
    )


def _could_be_old(
    old: Vocabulary, embedding: Embedding, candidates: Candidates, framework: Framework
) -> bool:
    if old.size == embedding.rows or old.size - 1 == embedding.rows == old.specials.get("mask"):
        return True
    may_have_spare_rows = (
        old.allows_padding or framework.allows_padding or candidates.place in ("given", "inside")
    )
    return old.size < embedding.rows and may_have_spare_rows and not framework.knows_added_rows


def _is_trusted(old: Vocabulary, new: Vocabulary, candidates: Candidates, framework: Framework) -> bool:
    """A file set against itself proves nothing, unless it was saved as a part of the checkpoint."""
    is_part = candidates.place == "beside" and framework.checkpoint.source.is_dir()
    return candidates.place in ("given", "inside") or is_part or not _is_same_file(old, new)


def _is_same_file(one: Vocabulary, other: Vocabulary) -> bool:
    return os.path.realpath(one.path) == os.path.realpath(other.path)


def _wrong_old_vocabulary(old: Vocabulary, embedding: Embedding) -> Finding:
    return Finding(
        "vocab-size",
        "warning",
        f"--old-vocab {old.path} gives {count(old.size, 'row')} and the checkpoint has {embedding.rows}, "
        "so it was trained with another one",
        old.path,
        data={"checkpoint": embedding.rows, "target": old.size},
    )
