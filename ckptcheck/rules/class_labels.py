"""Files of class labels: ids that the model has no class for, and classes that are numbered otherwise."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence

from ckptcheck.compare.data.facts import (
    BinaryMasks,
    ClassCountDiffers,
    FieldFact,
    LabelsOutOfRange,
    LabelsRenumbered,
    NoBackgroundClass,
    StrayFolders,
    UnknownClasses,
    UnreadLabels,
)
from ckptcheck.formats.labels.class_folders import FolderShard
from ckptcheck.formats.labels.column_names import names_speakers
from ckptcheck.formats.labels.rows import ListShard
from ckptcheck.records.dataset import GIVEN_NUMBER, Limit, Place, Scan, Scanned, Tally
from ckptcheck.records.findings import Finding, Fix
from ckptcheck.records.wording import count, evidence, listing, shortened
from ckptcheck.rules.base import finding, to_finding
from ckptcheck.rules.data_words import STOPS_AT_ID, origin_has

_EFFECTS = {
    "yolo": "training would stop at an assertion, or leave those images out",
    "coco": "unless the loader renumbers them, classes get the wrong outputs or training stops",
}
_DELIMITERS = {"\t": "tab", "|": "|", ",": "comma", " ": "space"}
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
    subject, (noun, nouns) = _subject(scanned, lambda part: part.bad), _nouns(field.name)
    effect = _EFFECTS.get(
        field.label_format, STOPS_AT_ID if fact.is_error else f"unless the loader sees to it, {STOPS_AT_ID}"
    )
    # The ids of names are only their order of appearance.
    if field.label_format == "names" and field.classes:
        return _too_many(fact, field.classes.size, scanned.bound.limit)
    return finding(
        fact,
        f"{subject} has {count(scan.bad.count, f'{noun} id')} out of range, {' and '.join(found)}; "
        f"{origin_has(origin)} {count(rows, noun, nouns)}, 0 to {rows - 1}",
        Fix(advice),
        line=first[0].line,
        data={
            "field": field.name,
            "limit": rows,
            "max": fact.largest,
            "count": scan.bad.count,
            "first": [{"path": p.path, "line": p.line, "value": p.value} for p in first],
        },
        evidence=tuple((_where(p), ", ".join(filter(None, (f"{noun} {p.value}", p.spot)))) for p in first),
        effect=f"{cause}; {effect}",
    )


@to_finding.register
def _unread(fact: UnreadLabels) -> Finding:
    scanned = fact.scanned
    scan = scanned.whole
    nouns, advice, effect = _UNREAD.get(scanned.field.label_format, _UNREAD_CELLS)
    if shifted := _shifted(scanned, scan.nulls.places):
        effect, advice = f"{shifted[0]}; {effect}", shifted[1]
    return finding(
        fact,
        f"{_subject(scanned, lambda part: part.nulls)} has {count(scan.nulls.count, *nouns)}",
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
    message = f"{fact.path} has {count(fact.classes, 'class', 'classes')}, and {origin_has(origin)} {rows}"
    data = {"field": fact.name, "checkpoint": rows, "target": fact.classes}
    if fact.is_rebuilt:
        return finding(fact, message, data=data, effect="the trainer would start a new head for them")
    if fact.classes > rows:
        return _too_many(fact, fact.classes, fact.limit)
    advice = f"Give the model a head for {count(fact.classes, 'class', 'classes')}, or use its own classes"
    return finding(fact, message, Fix(advice), data=data, effect="some outputs would never be trained")


def _too_many(fact: FieldFact, number: int, limit: Limit) -> Finding:
    noun, nouns = _nouns(fact.name)
    return finding(
        fact,
        f"{fact.path} has {count(number, noun, nouns)}, and {origin_has(limit.origin)} {limit.rows}",
        Fix(f"Give the model {number} {nouns}, or use its own {nouns}"),
        data={"field": fact.name, "checkpoint": limit.rows, "target": number},
        evidence=((fact.name, f"{number} different values"),),
        effect=f"some {nouns} have no output" if noun == "class" else "some speakers have no row",
    )


@to_finding.register
def _no_background(fact: NoBackgroundClass) -> Finding:
    rows, origin = fact.limit
    return finding(
        fact,
        f"{fact.path} has {count(fact.categories, 'category', 'categories')}, which make "
        f"{fact.categories + 1} classes with the background; {origin_has(origin)} {rows}",
        Fix(f"Set it to {fact.categories + 1}"),
        data={"field": fact.name, "limit": rows, "max": fact.categories},
        effect="this detector keeps class 0 for the background, and numbers the others from 1; "
        f"{STOPS_AT_ID}",
    )


@to_finding.register
def _strays(fact: StrayFolders) -> Finding:
    names = listing(dict.fromkeys(os.path.basename(path) for path in fact.strays))
    message = f"{fact.path} has {fact.folders} class folders, counting the hidden {names}"
    data: dict[str, object] = {"field": fact.name, "max": fact.folders - 1, "count": len(fact.strays)}
    outcome = "the classes after it get the next id, or the loader stops because it holds no example"
    if fact.limit and fact.folders > fact.limit.rows:
        message += f"; {origin_has(fact.limit.origin)} {count(fact.limit.rows, 'class', 'classes')}"
        data["limit"] = fact.limit.rows
        outcome = f"the last class gets id {fact.folders - 1}; {STOPS_AT_ID}"
    return finding(
        fact,
        message,
        Fix(f"Delete {listing(fact.strays)}, or move it out of the data"),
        data=data,
        effect=f"a loader such as ImageFolder numbers every folder, so {outcome}",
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


def _subject(scanned: Scanned, faults: Callable[[Scan], Tally]) -> str:
    """Without the splits that have no such fault."""
    field = scanned.field
    splits = {split for split, part in scanned.splits.items() if faults(part).count}
    shards = [shard for shard in field.shards if shard.split in splits]
    paths = listing(dict.fromkeys(shard.path for shard in shards), 2)
    if len(shards) == 1 and field.label_format in ("yolo", "masks", "folders"):
        return paths
    return f"{field.name} in {paths}" if field.layout == "scalars" else f"the data in {paths}"


def _where(place: Place) -> str:
    if place.line is None:
        return place.path if place.row is None else f"{place.path}, row {place.row}"
    return f"{place.path}:{place.line}"


def _nouns(name: str) -> tuple[str, str]:
    return ("speaker", "speakers") if names_speakers(name) else ("class", "classes")


def _shifted(scanned: Scanned, places: Sequence[Place]) -> tuple[str, str] | None:
    """The cause and the advice, where each of these lines has more cells than the others."""
    shards = {shard.path: shard for shard in scanned.field.shards if isinstance(shard, ListShard)}
    if not all(place.path in shards and place.line in shards[place.path].long_lines for place in places):
        return None
    delimiter = _DELIMITERS[shards[places[0].path].delimiter]
    return (
        f"a {delimiter} within the text puts another cell in the label's place",
        f"Take each {delimiter} out of the text of these lines",
    )


def _cause(scanned: Scanned, largest: int) -> tuple[str, str]:
    field, scan, (rows, origin) = scanned.field, scanned.whole, scanned.bound.limit
    kind, classes = field.label_format, field.classes
    if scan.negative:
        return "a negative id is no class", "Remove these labels, or give them a class"
    if shifted := _shifted(scanned, scan.bad.places):
        return shifted
    if empty := [name for shard in field.shards if isinstance(shard, FolderShard) for name in shard.empty]:
        return (
            f"an empty folder takes a number too: {listing(dict.fromkeys(empty))}",
            "Remove it, if it is no class",
        )
    if kind == "folders":
        return (
            f"there are {largest + 1} folders",
            f"Remove any that is no class, or make a head for {largest + 1}",
        )
    if names_speakers(field.name):
        return (
            "each id picks a row of the speaker table, so a corpus's own numbers will not do",
            f"Number the speakers from 0, or allow for {largest + 1}",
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
        owner = "the model" if origin == GIVEN_NUMBER else origin
        return (
            f"all of them are {largest}, like an id from a labelling tool's longer list of classes",
            f"Change {largest} to the id that {owner} gives that class",
        )
    return (
        f"the labels were made for at least {largest + 1} classes",
        f"Correct these labels, or allow for {largest + 1} classes",
    )
