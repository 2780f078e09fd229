"""`--values`: read the numbers, and compare them with the target's dtypes and its own numbers."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ckptcheck.compare.matching import Match
from ckptcheck.compare.values import (
    WrongChecksums,
    ZeroRows,
    not_finite,
    overflow,
    rows_in_use,
    values_compared,
)
from ckptcheck.conventions.general import Conventions
from ckptcheck.formats.checkpoints.distances import comparable
from ckptcheck.formats.checkpoints.scanning import ValueScan, distances, scan
from ckptcheck.formats.checkpoints.summaries import MAX_WATCHED_ROWS, overflows
from ckptcheck.records.checkpoint import Checkpoint
from ckptcheck.records.facts import Fact
from ckptcheck.records.log import Log
from ckptcheck.records.roles import WORD_ROLES
from ckptcheck.records.values import Summary
from ckptcheck.records.vocabulary import Embedding, Pairing, Vocabulary
from ckptcheck.records.wording import count, listing


def check_values(
    conventions: Conventions, log: Log, pairings: Sequence[Pairing] = ()
) -> Mapping[str, Summary]:
    checkpoint = conventions.checkpoint
    embeddings = [embedding for embedding in conventions.embeddings() if embedding.role in WORD_ROLES]
    tables = [_tables(checkpoint, embedding) for embedding in embeddings]
    found = scan(checkpoint, [name for names in tables for name in names])
    summaries = _undamaged(found, log)
    log.add(*not_finite(checkpoint, summaries))
    if found.summaries:
        log.check(f"NaN and infinity in {count(len(found.summaries), 'tensor')}")
    for why in dict.fromkeys(found.unread.values()):
        names = [name for name, reason in found.unread.items() if reason == why]
        log.skip("values", f"the values of {listing(names)}", f"they cannot be read as plain numbers ({why})")
    for embedding, names in zip(embeddings, tables, strict=True):
        known = next((p.new for p in pairings if not p.embedding.axes.keys().isdisjoint(names)), None)
        _check_rows(conventions, embedding, {n: summaries[n] for n in names if n in summaries}, known, log)
    return summaries


def check_values_against(match: Match, pairings: Sequence[Pairing], outer: Log) -> list[Fact]:
    conventions, checkpoint, target, log = match.conventions, match.checkpoint, match.model, Log()
    summaries = check_values(conventions, log, pairings)
    partners = {target.stored_names.get(name, name): other for name, other in match.pairs.items()}
    casts: dict[str, dict[str, Summary]] = {}
    for name, other in partners.items():
        dtype = match.new[other].dtype
        if name in summaries and dtype and dtype != checkpoint.tensors[name].dtype:
            casts.setdefault(dtype, {})[name] = summaries[name]
    for dtype, cast in casts.items():
        lost = {name: summary for name, summary in cast.items() if overflows(summary.largest, dtype)}
        log.add(*overflow(checkpoint, target.path, dtype, lost))
        log.check(f"that the values of {count(len(cast), 'tensor')} fit in {dtype}")
    if target.checkpoint is not None:
        _compare(checkpoint, target.checkpoint, partners, log)
    outer.take_coverage(log)
    return log.facts


def _compare(checkpoint: Checkpoint, other: Checkpoint, partners: Mapping[str, str], log: Log) -> None:
    # A loader's name for a tensor need not be the one in the target's own file.
    names = {n: partners[n] if partners.get(n) in other.tensors else n for n in checkpoint.tensors}
    every = {n: (checkpoint.tensors[n], other.tensors[m]) for n, m in names.items() if m in other.tensors}
    pairs = {name: pair for name, pair in every.items() if comparable(*pair)}
    found = distances(pairs)
    log.add(*values_compared(checkpoint, other.path, found))
    if found:
        log.check(f"the values of {count(len(found), 'tensor')} against {other.path}")
    if rest := [name for name in checkpoint.tensors if name not in pairs]:
        why = f"{other.path} has no readable values of the same shape for them"
        log.skip("values", f"how far {listing(rest)} moved", why, matters=False)
    # The target's values are not loaded, but a conversion or a run that spoiled them is worth a word.
    if suspects := [names[name] for name, distance in found.items() if distance.relative is None]:
        part = Checkpoint(other.source, other.format, {name: other.tensors[name] for name in suspects})
        log.add(*not_finite(part, scan(part).summaries, "warning"))


def _tables(checkpoint: Checkpoint, embedding: Embedding) -> list[str]:
    rows = [name for name, axis in embedding.axes.items() if axis == 0 and name in checkpoint.tensors]
    return [name for name in rows if len(checkpoint.tensors[name].shape) == 2]


def _undamaged(found: ValueScan, log: Log) -> dict[str, Summary]:
    """Reports the checksums. What damaged bytes read as is a symptom, and is left out."""
    if found.verified:
        log.check(count(found.verified, "zip checksum"))
    if found.unverified:
        log.skip(
            "values",
            count(found.unverified, "zip checksum"),
            "the file was saved with checksums turned off",
            matters=False,
        )
    if not found.damaged:
        return found.summaries
    names = found.damaged_tensors
    files = list(dict.fromkeys(member.source.path for member in found.damaged))
    log.add(WrongChecksums(files[0], files, [member.name for member in found.damaged], keys=tuple(names)))
    spoiled = set(names)
    return {name: summary for name, summary in found.summaries.items() if name not in spoiled}


def _check_rows(
    conventions: Conventions,
    embedding: Embedding,
    tables: Mapping[str, Summary],
    vocabulary: Vocabulary | None,
    log: Log,
) -> None:
    if not tables:
        return
    if embedding.rows > MAX_WATCHED_ROWS:
        log.skip(
            "values",
            f"rows of zeros in {listing(tables)}",
            f"the limit is {MAX_WATCHED_ROWS} rows",
            matters=False,
        )
        return
    log.check(f"rows of zeros in {listing(tables)}")
    groups: dict[tuple[int, ...], list[str]] = {}
    for name, summary in tables.items():
        if summary.zero_rows:
            groups.setdefault(summary.zero_rows, []).append(name)
    if groups and vocabulary is None:
        vocabulary = _own_vocabulary(conventions, embedding)
    for rows, names in groups.items():
        used = rows_in_use(rows, embedding.rows, vocabulary, conventions.special_ids().get("pad"))
        if used:
            log.add(
                ZeroRows(conventions.checkpoint.path, used, vocabulary, keys=tuple(names), severity="warning")
            )
        if vocabulary is None and rows[-1] == embedding.rows - 1:
            why = "only the vocabulary tells them from padding; diff against it with --values"
            log.skip("values", f"the rows of zeros at the end of {listing(names)}", why, matters=False)


def _own_vocabulary(conventions: Conventions, embedding: Embedding) -> Vocabulary | None:
    from ckptcheck.compare.pairing import pair
    from ckptcheck.conventions.old_vocabularies import old_vocabularies

    for candidates in old_vocabularies(conventions, None):
        for pairing in pair(conventions.embeddings(), candidates.usable(conventions)):
            if pairing.embedding == embedding and pairing.new.size <= embedding.rows:
                return pairing.new
    return None
