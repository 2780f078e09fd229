"""What files of class labels need beyond the scan that all data gets."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase

from ckptcheck.compare.data.class_labels import label_differences, splits_renumbered
from ckptcheck.compare.data.classes import folded
from ckptcheck.compare.data.facts import StrayFolders
from ckptcheck.compare.data.limits import FieldLimits
from ckptcheck.conventions.class_head import ClassHead
from ckptcheck.formats.labels.class_folders import FolderShard
from ckptcheck.formats.labels.column_names import names_speakers
from ckptcheck.formats.labels.masks import IGNORED_VALUE, MaskReading, read_as
from ckptcheck.formats.vocabularies.labels import listed_labels
from ckptcheck.formats.vocabularies.token_files import json_table
from ckptcheck.records.checkpoint import Checkpoint
from ckptcheck.records.dataset import Field, Limit, Scanned, Tally
from ckptcheck.records.log import Log
from ckptcheck.records.wording import listing


def prepared(
    fields: Sequence[Field], limits: FieldLimits, named: Collection[str], log: Log
) -> Iterator[Field]:
    """The fields as the model's loader would read them."""
    head = limits.counted or limits.class_head()
    fields, strays = without_strays(_with_names_joined(fields), head.limit if head else None)
    log.add(*strays)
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
        # Many a table names its speakers beside its labels, for a model that has no use for them.
        is_aside = names_speakers(field.name) and any(not names_speakers(other.name) for other in fields)
        is_needless = field.label_format in needless or is_aside
        is_named = any(fnmatchcase(field.name, name) for name in named)
        if field.label_format == "masks" and limits.conventions:
            yield read_as(field, mask_reading(limits.conventions.checkpoint))
        elif _has_several_to_a_row(field, head):
            what = f"the classes of {field.name} in {field.shards[0].path}"
            log.skip("data", what, "each row seems to list several", matters=False)
        elif limits.head_for(field) is None and is_needless and not is_named:
            what = f"the classes of {field.name} in {field.shards[0].path}"
            log.skip("data", what, "there is no class head to compare them with", matters=False)
        else:
            yield field


def without_strays(fields: Sequence[Field], limit: Limit | None) -> tuple[list[Field], list[StrayFolders]]:
    """Hidden folders are one cause, however many splits have them. What is left is checked without them."""
    kept, found = [], []
    for field in fields:
        shard = field.shards[0]
        if isinstance(shard, FolderShard) and shard.hidden and field.classes:
            found.append((shard, field.classes.size + len(shard.hidden)))
            field = replace(field, shards=(replace(shard, hidden=()),))
        kept.append(field)
    if not found:
        return kept, []
    strays = [os.path.join(shard.path, name) for shard, _ in found for name in shard.hidden]
    first, folders = found[0]
    return kept, [StrayFolders(first.path, first.column, strays, folders, limit, severity="warning")]


def _with_names_joined(fields: Sequence[Field]) -> list[Field]:
    """The files that give one column by name have their classes in common."""
    columns: dict[str, list[Field]] = {}
    for field in fields:
        if field.label_format == "names":
            columns.setdefault(field.name, []).append(field)
    joined = [field for field in fields if field.label_format != "names"]
    for group in columns.values():
        group.sort(key=lambda field: not field.shards[0].split.startswith("train"))
        names = dict.fromkeys(name for field in group if field.classes for name in field.classes.ids)
        classes = listed_labels(list(names), group[0].shards[0].path)
        joined += [replace(field, classes=classes) for field in group]
    return joined


def _has_several_to_a_row(field: Field, head: ClassHead | None) -> bool:
    """Cells such as `cat,dog` make more names than there are classes."""
    if field.label_format != "names" or not (field.classes and head):
        return False
    parts = {part for name in field.classes.ids for part in re.findall(r"[^\s,;|'\"\[\]]+", name)}
    return len(parts) <= head.limit.rows < field.classes.size


def located(scanned: Scanned) -> Scanned:
    """With files and lines for places. Only the files of those few are read again."""
    locators = {shard.path: shard.locate for shard in scanned.field.shards if shard.locate}

    def placed(tally: Tally, is_null: bool) -> Tally:
        return Tally(
            tally.count, [locators[p.path](p, is_null) if p.path in locators else p for p in tally.places]
        )

    splits = {
        split: replace(scan, bad=placed(scan.bad, False), nulls=placed(scan.nulls, True))
        for split, scan in scanned.splits.items()
    }
    return scanned._replace(splits=splits)


def check_classes(scanned: Scanned, limits: FieldLimits, log: Log) -> None:
    head, classes = limits.head_for(scanned.field), scanned.field.classes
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


def mask_reading(checkpoint: Checkpoint) -> MaskReading:
    processor = json_table(checkpoint.folder.child("preprocessor_config.json"))
    ignored = checkpoint.settings.get("semantic_loss_ignore_index")
    reduces = processor.get("do_reduce_labels", processor.get("reduce_labels")) is True
    return MaskReading(ignored if type(ignored) is int else IGNORED_VALUE, reduces)
