"""COCO annotations: one JSON object with `categories`, and a `category_id` in each annotation."""

from __future__ import annotations

import json
import re
from functools import partial
from itertools import islice
from typing import Any

from ckptcheck.files.text import head_text, read_text
from ckptcheck.formats.datasets.field_names import split_in
from ckptcheck.formats.labels.folders import split_of
from ckptcheck.formats.labels.rows import class_id, held
from ckptcheck.records.dataset import Field, Place, Shard
from ckptcheck.records.errors import broken
from ckptcheck.records.source import Source
from ckptcheck.records.vocabulary import Vocabulary

FIELD = "category_id"

_PART = re.compile(r'"(info|licenses|images|annotations|categories)"\s*:\s*[\[{]')
_KEY = re.compile(rf'(?<!\\)"{FIELD}"\s*:')


def read(source: Source) -> Field | None:
    head = (head_text(source) or "").lstrip()
    if not head.startswith("{") or not _PART.search(head):
        return None
    text = read_text(source)
    if not _KEY.search(text):
        return None
    ids: list[int | None] = []

    def take(entry: dict[str, Any]) -> dict[str, Any] | None:
        """Polygons are most of a file, so each annotation is dropped once its class is noted."""
        if FIELD not in entry:
            return entry
        ids.append(class_id(str(entry[FIELD])))
        return None

    try:
        document = json.loads(text, object_hook=take)
    except json.JSONDecodeError as error:
        if error.msg == "Extra data":
            return None  # A record on each line.
        damage = f"is not valid JSON: {error.msg.lower()} (line {error.lineno})"
        raise broken(source, damage, "Export the annotations again") from None
    except (ValueError, RecursionError):
        return None
    if not isinstance(document, dict) or "annotations" not in document:
        return None
    split = split_in(source.name) or split_of(source.parent)
    shard = Shard(source.path, split, "int64", held(ids), FIELD, partial(_locate, source))
    classes = _categories(document.get("categories"), source.path)
    return Field(FIELD, (shard,), "scalars", classes=classes, label_format="coco")


def _categories(entries: Any, path: str) -> Vocabulary | None:
    ids: dict[str, int] = {}
    for entry in entries if isinstance(entries, list) else ():
        index = class_id(str(entry.get("id"))) if isinstance(entry, dict) else None
        if index is not None and index >= 0:
            name = str(entry.get("name", index))
            ids[f"{name} ({index})" if name in ids else name] = index
    return Vocabulary(path, "labels", ids, max(ids.values()) + 1, "labels", "labels") if ids else None


def _locate(source: Source, place: Place, is_null: bool) -> Place:
    text, number = read_text(source), place.row or 0
    key = next(islice(_KEY.finditer(text), number, None), None)
    line = text.count("\n", 0, key.start()) + 1 if key else None
    return place._replace(row=None, line=line, spot=f"annotation {number}")
