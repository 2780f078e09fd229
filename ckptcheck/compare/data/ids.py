"""Ids that have no row, sequences that are too long, and rows that teach nothing."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from ckptcheck.compare.data.facts import (
    IdsOutOfRange,
    LabelsOutOfRange,
    LongSequences,
    NullIds,
    PastTrainedLength,
    RowsIgnored,
    Unlabelled,
)
from ckptcheck.compare.data.origin import narrow_dtype
from ckptcheck.compare.differences import VocabularySize
from ckptcheck.formats.datasets.field_names import NO_LABEL
from ckptcheck.records.dataset import Scan, Scanned
from ckptcheck.records.facts import Fact, Severity

MAX_IDLE_SHARE = 0.5
# People do train on somewhat longer rows, to stretch a model.
FAR_PAST_TRAINED = 4


def ids_out_of_range(every: Sequence[Scanned]) -> Iterator[Fact]:
    """One for each field. Labels that overrun the inputs' limit are no second cause."""
    faulty = []
    for scanned in every:
        unlabelled = {split for split, scan in scanned.splits.items() if _is_unlabelled(scanned, split, scan)}
        if unlabelled:
            totals = {split: scanned.splits[split].total for split in sorted(unlabelled)}
            yield Unlabelled(None, scanned.field.name, totals, severity="note")
        scanned = scanned._replace(
            splits={s: scan for s, scan in scanned.splits.items() if s not in unlabelled}
        )
        faulty += [scanned] if scanned.whole.bad.count else []
    for scanned in faulty:
        if not any(_mirrors(scanned, other) for other in faulty):
            copies = {other.field.name: other.whole.bad.count for other in faulty if _mirrors(other, scanned)}
            yield _out_of_range(scanned, copies)


def null_ids(scanned: Scanned) -> Iterator[Fact]:
    if (nulls := scanned.whole.nulls).count:
        yield NullIds(nulls.places[0].path, scanned.field.name, scanned, severity="warning")


def long_sequences(every: Sequence[Scanned]) -> Iterator[Fact]:
    """Labels that are as long as the inputs, on the same positions, are no second cause."""
    seen = set()
    for scanned in sorted(every, key=lambda scanned: scanned.bound.ignored is not None):
        field, bound, splits = scanned
        scan, limit = scanned.whole, bound.positions
        if limit is None or not scan.too_long.count or (bound.ignored is not None and limit in seen):
            continue
        seen.add(limit)
        if not limit.is_hard:
            is_far = scan.longest > FAR_PAST_TRAINED * limit.usable
            path = scan.too_long.places[0].path
            yield PastTrainedLength(path, field.name, scan, limit, severity="warning" if is_far else "note")
            continue
        stops = any(
            part.too_long.count and not split.startswith(limit.dropped_in) for split, part in splits.items()
        )
        severity: Severity = "error" if stops and limit.is_certain else "warning"
        yield LongSequences(scan.too_long.places[0].path, field.name, scan, limit, stops, severity=severity)


def ignored_rows(scanned: Scanned) -> Iterator[Fact]:
    idle = scanned.whole.all_ignored
    if not idle.count:
        return
    trained = [part for split, part in scanned.splits.items() if part.total and split[:5] in ("", "train")]
    severity: Severity = "note"
    if trained and all(part.ignored == part.total for part in trained):
        severity = "error"
    elif any(part.all_ignored.count > MAX_IDLE_SHARE * part.rows for part in trained):
        severity = "warning"
    yield RowsIgnored(idle.places[0].path, scanned.field.name, scanned, severity=severity)


def unless_explained(fact: Fact, earlier: Sequence[Fact]) -> Fact:
    """Ids of tokens that the embedding lacks only show where a known fault would strike."""
    if not isinstance(fact, IdsOutOfRange) or fact.scanned.whole.negative:
        return fact
    sizes = (each for each in earlier if isinstance(each, VocabularySize) and each.is_error)
    if any(size.now > fact.largest and set(size.keys) & set(fact.keys) for size in sizes):
        return replace(fact, severity="note")
    return fact


def _out_of_range(scanned: Scanned, copies: Mapping[str, int]) -> Fact:
    scan, table = scanned.whole, scanned.bound.embedding
    assert scan.largest is not None
    keys = tuple(table.axes) if table and scanned.bound.limit.origin in table.axes else ()
    label_format = scanned.field.label_format
    kind = LabelsOutOfRange if label_format else IdsOutOfRange
    return kind(
        scan.bad.places[0].path,
        scanned.field.name,
        scanned,
        scan.largest,
        copies,
        narrow_dtype(scanned),
        keys=keys,
        # Many loaders renumber COCO's ids.
        severity="warning" if label_format == "coco" else "error",
    )


def _is_unlabelled(scanned: Scanned, split: str, scan: Scan) -> bool:
    only_blanks = scan.bad.count == scan.total and scan.least_bad == scan.largest == NO_LABEL
    return scanned.bound.is_classes and split.startswith("test") and only_blanks


def _mirrors(labels: Scanned, inputs: Scanned) -> bool:
    one, other = labels.whole, inputs.whole
    are_alike = (
        labels.bound.limit == inputs.bound.limit
        and (one.largest or 0) <= (other.largest or 0)
        and not one.negative
    )
    return are_alike and labels.bound.ignored is not None and inputs.bound.ignored is None
