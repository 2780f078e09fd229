"""The class names that were saved with the data, against those of the model's head."""

from __future__ import annotations

from collections.abc import Iterator

from ckptcheck.compare.data.facts import ClassesMoved, OtherClassCount
from ckptcheck.records.dataset import Scanned
from ckptcheck.records.facts import Fact
from ckptcheck.records.vocabulary import Vocabulary


def shares_names(one: Vocabulary, other: Vocabulary) -> bool:
    return 2 * len(folded(one).keys() & folded(other).keys()) > len(one.ids)


def moved_classes(ours: Vocabulary, model: Vocabulary) -> list[str]:
    # The names of a model that was never told them are numbers, and so are those of much data.
    if all(name.isdecimal() for name in ours.ids):
        return []
    known = folded(model)
    return [name for name, index in ours.ids.items() if known.get(name.casefold(), index) != index]


def class_differences(scanned: Scanned) -> Iterator[Fact]:
    field, (limit, model, head, *_), _ = scanned
    ours = field.classes
    if ours is None or head is None:
        return
    if model and (moved := moved_classes(ours, model)):
        known = folded(model)
        yield ClassesMoved(ours.path, field.name, ours, model.path, known, moved, keys=tuple(head.axes))
    elif ours.size != limit.rows and not scanned.whole.bad.count:
        yield OtherClassCount(
            ours.path, field.name, ours.size, limit, keys=tuple(head.axes), severity="warning"
        )


def unnamed_classes(scanned: Scanned) -> list[str]:
    """The classes of the data that the model's head has no name for."""
    classes, model = scanned.field.classes, scanned.bound.vocabulary
    if classes is None or scanned.bound.embedding is None:
        return []
    known = folded(model) if model else {}
    return [name for name in classes.ids if name.casefold() not in known]


def folded(labels: Vocabulary) -> dict[str, int]:
    return {name.casefold(): index for name, index in labels.ids.items() if name not in labels.fillers}
