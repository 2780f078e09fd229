"""The class names that were saved with the data, against those of the model's head."""

from __future__ import annotations

from collections.abc import Iterator

from ckptcheck.records.dataset import Scanned
from ckptcheck.records.findings import Finding, Fix, Skipped
from ckptcheck.records.vocabulary import Vocabulary
from ckptcheck.records.wording import count, evidence, listing


def shares_names(one: Vocabulary, other: Vocabulary) -> bool:
    return 2 * len(_folded(one).keys() & _folded(other).keys()) > len(one.ids)


def class_names(scanned: Scanned) -> Iterator[Finding | Skipped]:
    field, (limit, model, head, *_), _ = scanned
    ours = field.classes
    if ours is None or head is None:
        return
    known = _folded(model) if model else {}
    moved = [name for name, index in ours.ids.items() if known.get(name.casefold(), index) != index]
    # The names of a model that was never told them are numbers, and so are those of much data.
    if model and moved and not all(name.isdecimal() for name in ours.ids):
        yield Finding(
            "vocab-order",
            "error",
            f"{field.name} gives {count(len(moved), 'class', 'classes')} other ids than {model.path} does",
            ours.path,
            keys=tuple(head.axes),
            data={"field": field.name, "moved": len(moved)},
            evidence=evidence(
                moved, lambda n: f"{ours.ids[n]} in the data, {known[n.casefold()]} in the model"
            ),
            effect="it would train without a word, teaching each such class to another's output",
            fixes=(Fix(f"Renumber the data: dataset.align_labels_with_mapping(label2id, {field.name!r})"),),
        )
    elif ours.size != limit.rows and not scanned.whole.bad.count:
        yield Finding(
            "vocab-size",
            "warning",
            f"{field.name} has {count(ours.size, 'class', 'classes')}, "
            f"and {limit.origin} has {limit.rows} rows",
            ours.path,
            keys=tuple(head.axes),
            data={"field": field.name, "checkpoint": limit.rows, "target": ours.size},
            effect="a model that is built for the data's classes would not load this head",
            fixes=(Fix("Start a new head with one output for each class", lossy=True),),
        )
    elif unmatched := [name for name in ours.ids if name.casefold() not in known]:
        yield Skipped(
            f"what the classes of {field.name} mean", f"the model does not name {listing(unmatched)}"
        )


def _folded(labels: Vocabulary) -> dict[str, int]:
    return {name.casefold(): index for name, index in labels.ids.items() if name not in labels.fillers}
