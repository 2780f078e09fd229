"""`--values`: read the numbers, and set them against the target's dtypes and its own numbers."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ckptcheck.formats.checkpoints.distances import comparable
from ckptcheck.formats.checkpoints.scanning import Scan, distances, scan
from ckptcheck.formats.checkpoints.summaries import MAX_WATCHED_ROWS, overflows
from ckptcheck.frameworks.general import Framework
from ckptcheck.records.checkpoint import Checkpoint
from ckptcheck.records.errors import COPY_AGAIN
from ckptcheck.records.findings import Finding, Fix
from ckptcheck.records.log import Log
from ckptcheck.records.roles import WORD_ROLES
from ckptcheck.records.target import Target
from ckptcheck.records.values import Summary
from ckptcheck.records.vocabulary import Embedding, Pairing, Vocabulary
from ckptcheck.records.wording import count, evidence, listing
from ckptcheck.rules import values as rules
from ckptcheck.rules.matching import Match
from ckptcheck.rules.movement import values_moved


def check_values(framework: Framework, log: Log, pairings: Sequence[Pairing] = ()) -> Mapping[str, Summary]:
    checkpoint = framework.checkpoint
    embeddings = [embedding for embedding in framework.embeddings() if embedding.role in WORD_ROLES]
    tables = [_tables(checkpoint, embedding) for embedding in embeddings]
    found = scan(checkpoint, [name for names in tables for name in names])
    summaries = _undamaged(found, log)
    log.add(*rules.not_finite(checkpoint, summaries))
    if found.summaries:
        log.check(f"NaN and infinity in {count(len(found.summaries), 'tensor')}")
    for why in dict.fromkeys(found.unread.values()):
        names = [name for name, reason in found.unread.items() if reason == why]
        log.skip(f"the values of {listing(names)}", f"they cannot be read as plain numbers ({why})")
    for embedding, names in zip(embeddings, tables, strict=True):
        known = next((p.new for p in pairings if not p.embedding.axes.keys().isdisjoint(names)), None)
        _check_rows(framework, embedding, {n: summaries[n] for n in names if n in summaries}, known, log)
    return summaries


def check_values_against(
    framework: Framework, target: Target, match: Match, pairings: Sequence[Pairing], log: Log
) -> None:
    checkpoint = framework.checkpoint
    summaries = check_values(framework, log, pairings)
    partners = {target.stored_names.get(name, name): other for name, other in match.pairs.items()}
    casts: dict[str, dict[str, Summary]] = {}
    for name, other in partners.items():
        dtype = match.new[other].dtype
        if name in summaries and dtype and dtype != checkpoint.tensors[name].dtype:
            casts.setdefault(dtype, {})[name] = summaries[name]
    for dtype, cast in casts.items():
        lost = {name: summary for name, summary in cast.items() if overflows(summary.largest, dtype)}
        log.add(*rules.overflow(checkpoint, target.path, dtype, lost))
        log.check(f"that the values of {count(len(cast), 'tensor')} fit in {dtype}")
    if target.checkpoint is not None:
        _compare(checkpoint, target.checkpoint, partners, log)


def _compare(checkpoint: Checkpoint, other: Checkpoint, partners: Mapping[str, str], log: Log) -> None:
    # A loader's name for a tensor need not be the one in the target's own file.
    names = {n: partners[n] if partners.get(n) in other.tensors else n for n in checkpoint.tensors}
    every = {n: (checkpoint.tensors[n], other.tensors[m]) for n, m in names.items() if m in other.tensors}
    pairs = {name: pair for name, pair in every.items() if comparable(*pair)}
    found = distances(pairs)
    log.add(*values_moved(checkpoint, other.path, found))
    if found:
        log.check(f"the values of {count(len(found), 'tensor')} against {other.path}")
    if rest := [name for name in checkpoint.tensors if name not in pairs]:
        why = f"{other.path} has no readable values of the same shape for them"
        log.skip(f"how far {listing(rest)} moved", why)
    # The target's values are not loaded, but a conversion or a run that spoiled them is worth a word.
    if suspects := [names[name] for name, distance in found.items() if distance.relative is None]:
        part = Checkpoint(other.source, other.format, {name: other.tensors[name] for name in suspects})
        log.add(*rules.not_finite(part, scan(part).summaries, "warning"))


def _tables(checkpoint: Checkpoint, embedding: Embedding) -> list[str]:
    rows = [name for name, axis in embedding.axes.items() if axis == 0 and name in checkpoint.tensors]
    return [name for name in rows if len(checkpoint.tensors[name].shape) == 2]


def _undamaged(found: Scan, log: Log) -> dict[str, Summary]:
    """Reports the checksums. What damaged bytes read as is a symptom, and is left out."""
    if found.verified:
        log.check(count(found.verified, "zip checksum"))
    if found.unverified:
        log.skip(count(found.unverified, "zip checksum"), "the file was saved with checksums turned off")
    if not found.damaged:
        return found.summaries
    names = found.damaged_tensors
    files = list(dict.fromkeys(member.source.path for member in found.damaged))
    log.add(
        Finding(
            "broken-file",
            "error",
            f"bytes of {listing(files)} have changed since the save: "
            f"the checksum is wrong for {listing(member.name for member in found.damaged)}",
            files[0],
            keys=tuple(names),
            evidence=evidence(names, lambda _: "damaged"),
            effect="torch.load does not look at checksums, and would load the damaged values",
            fixes=(Fix(COPY_AGAIN),),
        )
    )
    spoiled = set(names)
    return {name: summary for name, summary in found.summaries.items() if name not in spoiled}


def _check_rows(
    framework: Framework,
    embedding: Embedding,
    tables: Mapping[str, Summary],
    vocabulary: Vocabulary | None,
    log: Log,
) -> None:
    if not tables:
        return
    if embedding.rows > MAX_WATCHED_ROWS:
        log.skip(f"rows of zeros in {listing(tables)}", f"the limit is {MAX_WATCHED_ROWS} rows")
        return
    log.check(f"rows of zeros in {listing(tables)}")
    groups: dict[tuple[int, ...], list[str]] = {}
    for name, summary in tables.items():
        if summary.zero_rows:
            groups.setdefault(summary.zero_rows, []).append(name)
    if groups and vocabulary is None:
        vocabulary = _own_vocabulary(framework, embedding)
    for rows, names in groups.items():
        used = rules.rows_in_use(rows, embedding.rows, vocabulary, framework.special_ids().get("pad"))
        if used:
            log.add(rules.zero_rows(framework.checkpoint, names, used, vocabulary))
        if vocabulary is None and rows[-1] == embedding.rows - 1:
            why = "only the vocabulary tells them from padding; diff against it with --values"
            log.skip(f"the rows of zeros at the end of {listing(names)}", why)


def _own_vocabulary(framework: Framework, embedding: Embedding) -> Vocabulary | None:
    from ckptcheck.frameworks.old_vocabularies import old_vocabularies
    from ckptcheck.rules.pairing import pair

    for candidates in old_vocabularies(framework, None):
        for pairing in pair(framework.embeddings(), candidates.usable(framework)):
            if pairing.embedding == embedding and pairing.new.size <= embedding.rows:
                return pairing.new
    return None
