"""Files of class labels: ids that the model has no class for, and classes that are numbered otherwise."""

from __future__ import annotations

from ckptcheck.compare.data.facts import (
    BinaryMasks,
    ClassCountDiffers,
    LabelsOutOfRange,
    LabelsRenumbered,
    UnknownClasses,
    UnreadLabels,
)
from ckptcheck.records.dataset import Place, Scanned
from ckptcheck.records.findings import Finding, Fix
from ckptcheck.records.wording import count, evidence, listing, shortened
from ckptcheck.rules.base import finding, to_finding

_STOPS = "training would stop there with an index error, or on CUDA a device-side assert"
_EFFECTS = {
    "yolo": "training would stop at an assertion, or leave those images out",
    "coco": "unless the loader renumbers them, classes get the wrong outputs or training stops",
}
_UNREAD = {
    "yolo": (
        ("line that is no class id and box", "lines that are no class id and box"),
        "Write each line as: class x y width height, with spaces between",
        "the trainer would leave such an image out, or stop",
    ),
    "masks": (
        ("mask in colour", "masks in colour"),
        "Save each pixel's class as a grey value or a palette index",
        "a colour is no class id, so these were not checked",
    ),
}
_UNREAD_CELLS = (
    ("label that is empty or no whole number", "labels that are empty or no whole number"),
    "Give each a class, or filter these rows out",
    "a batch that holds one cannot be made into a tensor of ids",
)
_RENUMBER = {
    "yolo": "List the names in the order of {model}, and renumber the labels to match",
    "coco": "Map each category_id to the id that {model} gives its name, unless the loader does",
    "folders": "Have the loader take its ids from {model}: folders are numbered in the order of their names",
}


@to_finding.register
def _out_of_range(fact: LabelsOutOfRange) -> Finding:
    scanned = fact.scanned
    field, scan, (rows, origin) = scanned.field, scanned.whole, scanned.bound.limit
    found = [f"down to {scan.least_bad}"] if scan.negative else []
    found += [f"up to {fact.largest}"] if fact.largest >= rows else []
    cause, advice = _cause(scanned, fact.largest)
    first = scan.bad.places
    return finding(
        fact,
        f"{_subject(scanned)} has {count(scan.bad.count, 'class id')} out of range, {' and '.join(found)}; "
        f"{origin} has {count(rows, 'class', 'classes')}, 0 to {rows - 1}",
        Fix(advice),
        line=first[0].line,
        data={
            "field": field.name,
            "limit": rows,
            "max": fact.largest,
            "count": scan.bad.count,
            "first": [{"path": p.path, "line": p.line, "value": p.value} for p in first],
        },
        evidence=tuple((_where(p), ", ".join(filter(None, (f"class {p.value}", p.spot)))) for p in first),
        effect=f"{cause}; {_EFFECTS.get(field.label_format, _STOPS)}",
    )


@to_finding.register
def _unread(fact: UnreadLabels) -> Finding:
    scanned = fact.scanned
    scan = scanned.whole
    nouns, advice, effect = _UNREAD.get(scanned.field.label_format, _UNREAD_CELLS)
    return finding(
        fact,
        f"{_subject(scanned)} has {count(scan.nulls.count, *nouns)}",
        Fix(advice),
        line=scan.nulls.places[0].line,
        data={
            "field": fact.name,
            "limit": scanned.bound.limit.rows,
            "max": scan.largest,
            "count": scan.nulls.count,
        },
        evidence=tuple(dict.fromkeys((_where(place), place.spot) for place in scan.nulls.places)),
        effect=effect,
    )


@to_finding.register
def _renumbered(fact: LabelsRenumbered) -> Finding:
    ours, known = fact.classes.ids, fact.known
    return finding(
        fact,
        f"{fact.path} gives {count(len(fact.moved), 'class', 'classes')} other ids than {fact.model} does",
        Fix(_RENUMBER[fact.label_format].format(model=fact.model)),
        data={"field": fact.name, "moved": len(fact.moved)},
        evidence=evidence(fact.moved, lambda name: f"{ours[name]} here, {known[name.casefold()]} there"),
        effect="each such class would silently be trained and scored on another's output",
    )


@to_finding.register
def _class_count(fact: ClassCountDiffers) -> Finding:
    rows, origin = fact.limit
    message = f"{fact.path} has {count(fact.classes, 'class', 'classes')}, and {origin} has {rows}"
    data = {"field": fact.name, "checkpoint": rows, "target": fact.classes}
    if fact.is_rebuilt:
        return finding(fact, message, data=data, effect="the trainer would start a new head for them")
    return finding(
        fact,
        message,
        Fix(f"Give the model a head for {count(fact.classes, 'class', 'classes')}, or use its own classes"),
        data=data,
        effect="some outputs would never be trained"
        if fact.classes < rows
        else "some classes have no output",
    )


@to_finding.register
def _unknown(fact: UnknownClasses) -> Finding:
    shown = listing(shortened(name, 40) for name in fact.classes)
    return finding(
        fact,
        f"{fact.name} in {fact.path} has {count(len(fact.classes), 'class', 'classes')} "
        f"not among those of {fact.listed_in}: {shown}",
        Fix("Correct these labels, or add their classes"),
        data={"field": fact.name, "count": len(fact.classes)},
        effect="a loader that looks each class up would stop there, or drop the label",
    )


@to_finding.register
def _binary(fact: BinaryMasks) -> Finding:
    return finding(
        fact,
        f"the masks in {fact.path} have no class but 0, and 255, which the loss skips",
        Fix("If 255 is the object, write it as 1, or have the loader divide by 255"),
        data={"field": fact.name, "max": 255},
        effect="as they are, the model would silently learn that everything is class 0",
    )


def _subject(scanned: Scanned) -> str:
    field = scanned.field
    paths = listing(dict.fromkeys(shard.path for shard in field.shards), 2)
    if len(field.shards) == 1 and field.label_format in ("yolo", "masks", "folders"):
        return paths
    return f"{field.name} in {paths}" if field.layout == "scalars" else f"the data in {paths}"


def _where(place: Place) -> str:
    return place.path if place.line is None else f"{place.path}:{place.line}"


def _cause(scanned: Scanned, largest: int) -> tuple[str, str]:
    field, scan, (rows, origin) = scanned.field, scanned.whole, scanned.bound.limit
    kind, classes = field.label_format, field.classes
    if scan.negative:
        return "a negative id is no class", "Remove these labels, or give them a class"
    if kind == "folders":
        return (
            f"there are {largest + 1} folders",
            f"Remove any that is no class, or make a head for {largest + 1}",
        )
    if largest == rows and scan.counts is not None and not scan.counts[:1].any():
        return "no label is 0, so the classes seem to be numbered from 1", "Subtract 1 from each class id"
    if classes and kind == "coco" and len(classes.ids) <= rows and largest < classes.size:
        return (
            f"the {len(classes.ids)} categories are not numbered 0 to {len(classes.ids) - 1}",
            "Map each category_id to its place in the list of categories, unless the loader does",
        )
    if classes and largest < classes.size:
        return (
            f"{classes.path} has {classes.size} classes",
            f"Give the model a head for {classes.size} classes",
        )
    if kind == "masks" and largest == rows:
        return (
            "that is one past the end, as when 0 is a background that the model has no class for",
            f"Give the model {rows + 1} classes, or skip 0 and subtract 1 (do_reduce_labels=True)",
        )
    if kind == "masks":
        return (
            "such values come from grey levels that stand for classes, or from smoothing in a resize",
            f"Map the values to 0 to {rows - 1}, and resize masks by the nearest pixel",
        )
    if scan.least_bad == largest > rows:
        return (
            f"all of them are {largest}, like an id from a labelling tool's longer list of classes",
            f"Change {largest} to the id that {origin} gives that class",
        )
    return (
        f"the labels were made for at least {largest + 1} classes",
        f"Correct these labels, or allow for {largest + 1} classes",
    )
