"""What files of class labels need beyond the scan that all data gets."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from ckptcheck.compare.data.class_labels import label_differences, splits_renumbered
from ckptcheck.compare.data.classes import folded
from ckptcheck.compare.data.limits import FieldLimits
from ckptcheck.formats.labels.masks import IGNORED_VALUE, MaskReading, read_as
from ckptcheck.formats.vocabularies.token_files import json_table
from ckptcheck.records.checkpoint import Checkpoint
from ckptcheck.records.dataset import Field, Scanned, Tally
from ckptcheck.records.log import Log
from ckptcheck.records.wording import listing


def prepared(
    fields: Sequence[Field], limits: FieldLimits, named: Collection[str], log: Log
) -> Iterator[Field]:
    """The fields as the model's loader would read them."""
    head = limits.class_head()
    if not (head and head.names):
        log.add(*splits_renumbered(fields))
    refused = {
        field.classes.path: field.classes for field in fields if field.classes and field.classes.refused
    }
    for classes in refused.values():
        log.take(classes.remarks)
        log.skip("data", f"the labels of {classes.path}", "the file must be fixed first")
    # Names and folders cannot miss their own list, and a model that writes text has no classes.
    needless = ["names", "folders"]
    needless += ["csv"] if limits.conventions and limits.conventions.generates else []
    for field in fields:
        if field.classes and field.classes.refused:
            continue
        if field.label_format == "masks" and limits.conventions:
            yield read_as(field, _mask_reading(limits.conventions.checkpoint))
        elif head is None and field.label_format in needless and field.name not in named:
            what = f"the classes of {field.name} in {field.shards[0].path}"
            log.skip("data", what, "there is no class head to compare them with", matters=False)
        else:
            yield field


def located(scanned: Scanned) -> Scanned:
    """With files and lines for places. Only the files of those few are read again."""
    locators = {shard.path: shard.locate for shard in scanned.field.shards if shard.locate}

    def placed(tally: Tally, is_null: bool) -> Tally:
        return Tally(tally.count, [locators[place.path](place, is_null) for place in tally.places])

    splits = {
        split: replace(scan, bad=placed(scan.bad, False), nulls=placed(scan.nulls, True))
        for split, scan in scanned.splits.items()
    }
    return scanned._replace(splits=splits)


def check_classes(scanned: Scanned, limits: FieldLimits, log: Log) -> None:
    head, classes = limits.class_head(), scanned.field.classes
    differences = list(label_differences(scanned, head))
    log.add(*differences)
    if limits.conventions and head is None:
        what = f"{scanned.field.name} against {limits.conventions.checkpoint.path}"
        log.skip("data", what, "it saves no class names or count, and no tensor is known to be its head")
    if classes is None or head is None:
        return
    known = folded(head.names) if head.names else {}
    unnamed = [name for name in classes.ids if name.casefold() not in known]
    if head.names and len(unnamed) < len(classes.ids):
        log.check(f"the class names of {classes.path} against {head.names.path}")
    if unnamed and not differences:
        what = f"what the classes of {classes.path} mean"
        log.skip("data", what, f"the model does not name {listing(unnamed)}", matters=False)


def _mask_reading(checkpoint: Checkpoint) -> MaskReading:
    processor = json_table(checkpoint.folder.child("preprocessor_config.json"))
    ignored = checkpoint.settings.get("semantic_loss_ignore_index")
    reduces = processor.get("do_reduce_labels", processor.get("reduce_labels")) is True
    return MaskReading(ignored if type(ignored) is int else IGNORED_VALUE, reduces)
