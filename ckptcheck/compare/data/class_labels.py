"""Files of class labels against their own list of classes, and against the model's head."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ckptcheck.compare.data.classes import folded, moved_classes, shares_names
from ckptcheck.compare.data.facts import (
    BinaryMasks,
    ClassCountDiffers,
    LabelsRenumbered,
    UnknownClasses,
    UnreadLabels,
)
from ckptcheck.conventions.class_head import ClassHead
from ckptcheck.records.dataset import Bound, Field, Limit, Scanned
from ckptcheck.records.facts import Fact, Severity


def label_bound(field: Field, head: ClassHead | None) -> Bound | None:
    """The tighter of the data's own list and the head."""
    classes = field.classes
    own = Bound(Limit(classes.size, classes.path), classes, is_classes=True) if classes else None
    if field.label_format in ("names", "folders") and head is None:
        return None  # Their ids come from their own list, and cannot miss it.
    if head is None or field.label_format == "names":
        return own
    if own and field.label_format == "yolo" and (head.is_rebuilt or own.limit.rows < head.limit.rows):
        return own
    limit = head.limit
    if limit.rows == 1 and field.label_format in ("masks", "folders"):
        limit = Limit(2, f"{limit.origin}, with its one output,")
    elif limit.rows == 1 and field.label_format == "csv":
        return None  # One output is a score, and its targets are no ids.
    return Bound(limit, head.names, head.embedding, is_classes=True)


def label_differences(scanned: Scanned, head: ClassHead | None) -> Iterator[Fact]:
    """All but the ids out of range, which explain any difference between the lists of classes."""
    field, scan = scanned.field, scanned.whole
    if scan.nulls.count:
        yield UnreadLabels(scan.nulls.places[0].path, field.name, scanned, severity="warning")
    if scan.bad.count:
        return
    if field.label_format == "masks" and scan.ignored and (scan.largest or 0) <= 0:
        if head is None or head.limit.rows > 1:
            yield BinaryMasks(field.shards[0].path, field.name, severity="note")
    elif unknown := _unknown(scanned, head):
        yield unknown
    elif head and (difference := _against_head(field, head)):
        yield difference


def splits_renumbered(fields: Sequence[Field]) -> Iterator[Fact]:
    """Class folders of which one split lacks a class, so that those after it get other ids."""
    folders = [field for field in fields if field.label_format == "folders"]
    first = next((field.classes for field in folders if field.shards[0].split.startswith("train")), None)
    for field in folders:
        if first and field.classes and (moved := moved_classes(field.classes, first)):
            yield LabelsRenumbered(
                field.classes.path,
                field.name,
                field.classes,
                first.path,
                folded(first),
                moved,
                field.label_format,
                severity="warning",
            )


def _unknown(scanned: Scanned, head: ClassHead | None) -> Fact | None:
    field, counts = scanned.field, scanned.whole.counts
    classes = field.classes
    if classes and field.label_format == "coco" and counts is not None:
        absent = [str(index) for index in counts.nonzero()[0].tolist() if index not in classes.tokens]
        if absent:
            return UnknownClasses(classes.path, field.name, absent, "its categories", severity="warning")
    if (
        classes
        and field.label_format == "names"
        and head
        and head.names
        and shares_names(classes, head.names)
    ):
        known = folded(head.names)
        if absent := [name for name in classes.ids if name.casefold() not in known]:
            return UnknownClasses(classes.path, field.name, absent, head.names.path, severity="warning")
    return None


def _against_head(field: Field, head: ClassHead) -> Fact | None:
    classes, kind = field.classes, field.label_format
    if classes is None:
        return None
    is_same_size = classes.size == head.limit.rows or (classes.size, head.limit.rows) == (2, 1)
    if head.is_rebuilt and not is_same_size and kind != "coco":
        return ClassCountDiffers(classes.path, field.name, classes.size, head.limit, True, severity="note")
    # Loaders may renumber COCO's ids, and may number one split's folders by another's.
    is_sure = kind == "yolo" or (
        kind == "folders" and (is_same_size or field.shards[0].split[:5] in ("", "train"))
    )
    severity: Severity = "error" if is_sure else "warning"
    if head.names and kind != "names" and (moved := moved_classes(classes, head.names)):
        keys = tuple(head.embedding.axes) if head.embedding else ()
        known = folded(head.names)
        return LabelsRenumbered(
            classes.path,
            field.name,
            classes,
            head.names.path,
            known,
            moved,
            kind,
            severity=severity,
            keys=keys,
        )
    # A split need not use every class.
    if is_same_size or kind == "coco" or (not is_sure and classes.size < head.limit.rows):
        return None
    return ClassCountDiffers(classes.path, field.name, classes.size, head.limit, False, severity="warning")
