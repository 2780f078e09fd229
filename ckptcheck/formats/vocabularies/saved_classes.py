"""The class names that training code saves inside a checkpoint."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import Any

from ckptcheck.formats.pickles.values import attributes, mapping, members, scalar, sequence
from ckptcheck.formats.vocabularies.labels import labels_of, listed_labels
from ckptcheck.records.checkpoint import Checkpoint
from ckptcheck.records.vocabulary import Vocabulary

_NAMES = re.compile(
    r"names|classes|categories|labels|(class|label)_?names|(class|label)(_to_|2)(idx|id|index)"
    r"|(idx|id|index)(_to_|2)(class|label)",
    re.I,
)


def names_classes(key: str) -> bool:
    return _NAMES.fullmatch(key) is not None


def saved_classes(checkpoint: Checkpoint) -> Vocabulary | None:
    path = checkpoint.companions.get("config", checkpoint.source).path
    if configured := labels_of(checkpoint.settings, path):
        return configured
    for place in class_places(checkpoint):
        for key, node in place.items():
            if isinstance(key, str) and names_classes(key) and (found := _classes(node, checkpoint.path)):
                return found
    return None


def class_places(checkpoint: Checkpoint) -> Iterator[Mapping[Any, Any]]:
    """The tables that may describe the classes. A model that was pickled whole has them as attributes."""
    if checkpoint.pickled:
        yield attributes(checkpoint.pickled.weights)
    yield checkpoint.saved
    meta = members(checkpoint.saved.get("meta")) or {}
    yield meta
    yield members(meta.get("dataset_meta")) or {}
    yield checkpoint.settings


def _classes(node: Any, path: str) -> Vocabulary | None:
    table = mapping(node)
    entries = table.items() if table is not None else enumerate(sequence(node) or ())
    pairs = [(scalar(key), scalar(value)) for key, value in entries]
    if all(type(index) is int and isinstance(name, str) for name, index in pairs):
        pairs = [(index, name) for name, index in pairs]
    if not pairs or not all(isinstance(name, str) for _, name in pairs):
        return None
    if table is None:
        return listed_labels([name for _, name in pairs], path)
    return labels_of({"id2label": dict(pairs)}, path)
