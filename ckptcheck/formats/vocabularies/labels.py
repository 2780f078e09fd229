"""The names of a classifier's classes."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

from ckptcheck.records.roles import roles_in
from ckptcheck.records.source import Source
from ckptcheck.records.vocabulary import Vocabulary

_UNNAMED = re.compile(r"LABEL_\d+")


def labels_of(settings: Mapping[str, Any], path: str) -> Vocabulary | None:
    """From a config's `id2label`. Names such as `LABEL_0` say nothing, and are marked as fillers."""
    table = settings.get("id2label")
    if isinstance(names := settings.get("label_names"), list) and "pretrained_cfg" in settings:
        table = dict(enumerate(names))  # timm's spelling
    if not isinstance(table, Mapping) or not table:
        return None
    if not all(str(index).isdecimal() and len(str(index)) < 19 for index in table):
        return None
    return _labels({str(name): int(index) for index, name in table.items()}, max(map(int, table)) + 1, path)


def listed_labels(names: Sequence[str], path: str) -> Vocabulary:
    return _labels({name: index for index, name in enumerate(names)}, len(names), path)


def _labels(ids: Mapping[str, int], size: int, path: str) -> Vocabulary:
    unnamed = frozenset(name for name in ids if _UNNAMED.fullmatch(name))
    return Vocabulary(path, "labels", ids, size, name="labels", role="labels", fillers=unnamed)


def names_classes(source: Source) -> bool:
    """Whether a file is named as a list of classes is, such as `labels.txt` or `coco.names`."""
    return roles_in(source.name) == {"labels"} or source.name.endswith(".names")
