"""Scan the fields of encoded data, and apply the rules about data."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ckptcheck.commands.field_binding import bind
from ckptcheck.compare.data.classes import class_differences, unnamed_classes
from ckptcheck.compare.data.ids import (
    ids_out_of_range,
    ignored_rows,
    long_sequences,
    null_ids,
    unless_explained,
)
from ckptcheck.compare.data.limits import FieldLimits
from ckptcheck.compare.data.origin import foreign_data, needs_full_count, unknown_share
from ckptcheck.compare.data.targets import target_faults
from ckptcheck.records.dataset import Field, Scanned
from ckptcheck.records.facts.files import Broken
from ckptcheck.records.findings import Table
from ckptcheck.records.log import Log
from ckptcheck.records.options import VocabOptions
from ckptcheck.records.roles import WORD_ROLES
from ckptcheck.records.wording import count, listing
from ckptcheck.rules.histogram import histogram


def check_fields(fields: Sequence[Field], limits: FieldLimits, options: VocabOptions, log: Log) -> int:
    """Returns the number of fields that could be checked."""
    if any(field.label_format for field in fields):
        from ckptcheck.commands.class_labels import prepared

        fields = list(prepared(fields, limits, options.fields, log))
    bound = bind(fields, limits, options.fields, log)
    if not bound:
        return 0
    from ckptcheck.formats.datasets.summary import scan_or_recall

    every = [_finished(scanned, options, log) for scanned in scan_or_recall(bound, log, options.scheduler)]
    is_whole = not any(isinstance(fact, Broken) for fact in log.facts)
    log.add(*[unless_explained(fact, log.facts) for fact in ids_out_of_range(every)], *long_sequences(every))
    log.add(*target_faults(every))
    for scanned in every:
        _check_field(scanned, limits, log)
        if options.histogram:
            log.tables.append(Table(f"ids of {scanned.field.name}", (), histogram(scanned)))
    total = sum(scanned.whole.total for scanned in every)
    if not total:
        log.skip("data", listing(scanned.field.name for scanned in every), "no ids were found there")
        return 0
    header = ("field", "split", "sequences", "ids", "unknown", "largest", "rows", "of")
    log.tables.append(Table("data", header, tuple(row for scanned in every for row in _rows(scanned))))
    amount = f"all {total:,} ids" if is_whole else f"the {total:,} readable ids"
    log.check(f"{amount} of {count(len(every), 'field')} against their limits")
    _log_coverage(every, log)
    words = [s.field.name for s in every if s.bound.embedding and s.bound.embedding.role in WORD_ROLES]
    if words and not limits.vocabularies:
        log.skip(
            "data",
            f"whether the checkpoint's vocabulary encoded {listing(words)}",
            "ids do not show that; name the one that did as another PATH",
            matters=False,
        )
    return len(every)


def _check_field(scanned: Scanned, limits: FieldLimits, log: Log) -> None:
    if scanned.field.label_format:
        from ckptcheck.commands.class_labels import check_classes

        check_classes(scanned, limits, log)
        return
    classes = list(class_differences(scanned))
    log.add(*null_ids(scanned), *foreign_data(scanned), *ignored_rows(scanned), *classes)
    if not classes and (unnamed := unnamed_classes(scanned)):
        log.skip(
            "data",
            f"what the classes of {scanned.field.name} mean",
            f"the model does not name {listing(unnamed)}",
            matters=False,
        )


def _finished(scanned: Scanned, options: VocabOptions, log: Log) -> Scanned:
    """With what takes a second look: the lines of bad labels, or a full count."""
    if scanned.field.label_format:
        from ckptcheck.commands.class_labels import located

        return located(scanned)
    if not needs_full_count(scanned):
        return scanned
    from ckptcheck.formats.datasets.scan import scan

    field, bound, splits = scanned
    train = replace(field, shards=tuple(shard for shard in field.shards if shard.split == "train"))
    (exact,) = scan([(train, bound)], log, options.scheduler, count_all=True)
    return scanned._replace(splits={**splits, **exact.splits})


def _log_coverage(every: Sequence[Scanned], log: Log) -> None:
    if measured := [scanned.field.name for scanned in every if scanned.bound.positions]:
        log.check(f"the lengths of {listing(measured)} against the model's positions")
    for scanned in every:
        field, bound, splits = scanned
        if bound.markers and bound.markers.is_labels and scanned.whole.marks:
            log.check(f"how the rows of {field.name} start and end")
        if field.is_dtype_assumed:
            why = f"it has no header and was read as {field.shards[0].dtype}; pass --dtype if it is not"
            log.skip("data", f"the dtype of {field.name}", why, matters=False)
        if field.classes and bound.embedding and bound.vocabulary and not field.label_format:
            log.check(f"the class names of {field.name} against {bound.vocabulary.path}")
        if field.encode and bound.vocabulary:
            shares = (
                f"{unknown_share(scanned, split) or 0:.1%}{split and ' in '}{split}" for split in splits
            )
            log.check(
                f"the words of {field.name} against {bound.vocabulary.path} (unknown: {listing(shares)})"
            )


def _rows(scanned: Scanned) -> Iterator[tuple[str, ...]]:
    for split, scan in scanned.splits.items():
        share = unknown_share(scanned, split)
        is_estimate = scan.is_sampled and not scanned.field.encode
        yield (
            scanned.field.name,
            split or "-",
            f"{scan.rows:,}" if scan.rows else "-",
            f"{scan.total:,}",
            "-" if share is None else f"{'~' * is_estimate}{share:.1%}",
            "-" if scan.largest is None else str(scan.largest),
            str(scanned.bound.limit.rows),
            scanned.bound.limit.origin,
        )
