"""A spec's `sizes`: numbers with a name, which may follow from a vocabulary or a list of labels."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any, NamedTuple

from ckptcheck.files import hub_cache
from ckptcheck.files.locate import existing, locate
from ckptcheck.formats.vocabularies import read_vocabularies
from ckptcheck.formats.vocabularies.labels import listed_labels
from ckptcheck.records.errors import CannotCheck
from ckptcheck.records.source import Source
from ckptcheck.records.vocabulary import Vocabulary
from ckptcheck.records.wording import listing
from ckptcheck.targets.request import Request
from ckptcheck.targets.spec_syntax import DIGEST, check_keys, order_digest, texts

HUB_SCHEME = "hf://"

_KEYS = {"vocab": (str,), "plus": (int,), "rows": (int,), "order": (str,), "labels": (list,)}


class Size(NamedTuple):
    value: int
    vocabulary: Vocabulary | None = None
    # Whether the vocabulary's tokens still have the ids that the spec recorded; None where it has no record.
    keeps_order: bool | None = None


def read_size(request: Request, name: str, entry: Any, settings: Mapping[str, Any]) -> Size:
    where = f"{request.source}: the size {name}"
    if type(entry) is int and entry >= 0:
        return Size(entry)
    if isinstance(entry, dict):
        check_keys(where, entry, _KEYS)
        entry = {key: value for key, value in entry.items() if value is not None}
    if not isinstance(entry, dict) or ("vocab" in entry) == ("labels" in entry):
        raise CannotCheck(f"{where} must be a whole number, or a table with either 'vocab' or 'labels'")
    if "labels" in entry:
        labels = listed_labels(texts(f"{where}: labels", entry["labels"]), request.source.path)
        return Size(labels.size, labels)
    if "plus" in entry and "rows" in entry:
        raise CannotCheck(f"{where} has both 'plus' and 'rows'; keep one")
    found = read_vocabularies(_vocabulary_source(request.source, entry["vocab"]))
    named = found if len(found) == 1 else [v for v in found if name == v.name or name in v.name.split(".")]
    if len(named) != 1:
        known = listing(vocabulary.name for vocabulary in found)
        raise CannotCheck(f"{where} refers to several vocabularies; name it after one of {known}")
    stored = running = named[0]
    if request.conventions:
        running = request.conventions.at_run_time(found, settings)[found.index(stored)]
    rows = entry.get("rows", stored.size + entry["plus"] if "plus" in entry else running.size)
    if rows < 0:
        raise CannotCheck(f"{where} comes to {rows}")
    # Where the spec counts the rows, the framework's tokens can only be those that it has rows for.
    vocabulary = running if running.size <= rows else stored
    return Size(rows, vocabulary, _keeps_order(where, stored, entry.get("order")))


def _vocabulary_source(spec: Source, written: str) -> Source:
    if written.startswith(HUB_SCHEME):
        return locate(written)
    path = os.path.normpath(spec.parent.child(written).path)
    name = None if os.path.exists(path) else hub_cache.hub_name(path)
    # A path into another machine's cache stands for the same revision in this one.
    cached = hub_cache.cached(name) if name else None
    return existing(cached.path if cached else path)


def _keeps_order(where: str, vocabulary: Vocabulary, digest: str | None) -> bool | None:
    if digest is None:
        return None
    found = DIGEST.fullmatch(digest)
    if found is None:
        raise CannotCheck(f"{where} has an 'order' that ckptcheck spec did not write; remove it")
    return order_digest(vocabulary, int(found[1])) == digest
