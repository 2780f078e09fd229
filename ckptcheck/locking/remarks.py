"""What a reader noticed on its way, and what stopped it."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import MISSING, asdict, fields
from typing import Any

from ckptcheck.locking.places import Checkout
from ckptcheck.locking.privacy import public_message
from ckptcheck.locking.tensors import describe_tensors, recall_tensors
from ckptcheck.records.errors import CannotCheck, Fault, NoCheckpoint
from ckptcheck.records.facts import Fact, files
from ckptcheck.records.findings import Skipped
from ckptcheck.records.source import Source

# These names, and those of each fact's fields, are a part of the lock's format.
FACTS: dict[str, type[Fact]] = {
    "broken": files.Broken,
    "tensors-not-in-shards": files.TensorsNotInShards,
    "only-as-variant": files.OnlyAsVariant,
    "unsafe-pickle": files.UnsafePickle,
    "needs-classes": files.NeedsClasses,
    "partial": files.Partial,
    "malformed": files.Malformed,
    "wider-ids": files.WiderIds,
}
_NAMES = {kind: name for name, kind in FACTS.items()}
_FOLDER = "{folder}/"


class Undescribable(Exception):
    """A lock has no form for this answer, so the question stays open there."""


class Wording:
    """Paths in one file's description start at its folder, so they hold wherever that is named from."""

    def __init__(self, source: Source, checkout: Checkout) -> None:
        self.source, self.checkout = source, checkout
        self._front = source.child("_").path[:-1] if source.is_dir() else _folder_of(source.path)

    def stored(self, text: str) -> str:
        if self._front:
            text = _FOLDER if f"{text}/" == self._front else text.replace(self._front, _FOLDER)
        return public_message(text, self.checkout)

    def recalled(self, text: str) -> str:
        if text == _FOLDER:
            return self._front.rstrip("/") or os.curdir
        return text.replace(_FOLDER, self._front)

    def store_all(self, value: Any) -> Any:
        return _each_text(value, self.stored)

    def recall_all(self, value: Any) -> Any:
        return _each_text(value, self.recalled)


def _folder_of(path: str) -> str:
    return path[: len(path) - len(os.path.basename(path))]


def _each_text(value: Any, change: Any) -> Any:
    if isinstance(value, str):
        return change(value)
    if isinstance(value, Mapping):
        return {key: _each_text(entry, change) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return [_each_text(item, change) for item in value]
    return value


def describe_remarks(remarks: Iterable[Fact | Skipped], wording: Wording) -> list[dict[str, Any]]:
    return [
        describe_fact(remark, wording) if isinstance(remark, Fact) else wording.store_all(asdict(remark))
        for remark in remarks
    ]


def recall_remarks(described: Sequence[Any], wording: Wording) -> tuple[Fact | Skipped, ...]:
    return tuple(
        recall_fact(one, wording) if "fact" in one else Skipped(**wording.recall_all(one))
        for one in described
    )


def describe_fact(fact: Fact, wording: Wording) -> dict[str, Any]:
    if type(fact) not in _NAMES or fact.circumstances:
        raise Undescribable
    values = {
        f.name: getattr(fact, f.name)
        for f in fields(fact)
        if f.default is MISSING or getattr(fact, f.name) != f.default
    }
    if isinstance(fact, files.Partial):
        values["tensors"] = describe_tensors(fact.tensors)
    if isinstance(fact, files.TensorsNotInShards):
        values["shards"] = {name: fact.shards[name] for name in fact.keys}
    return {"fact": _NAMES[type(fact)], **wording.store_all(values)}


def recall_fact(described: Mapping[str, Any], wording: Wording) -> Fact:
    values = wording.recall_all(described)
    kind = FACTS[values.pop("fact")]
    values["keys"] = tuple(values.get("keys", ()))
    if kind is files.Partial:
        values["tensors"] = recall_tensors(values["tensors"], wording.source)
    if kind is files.Malformed:
        values["flaws"] = [files.Flaw(*flaw) for flaw in values["flaws"]]
    return kind(**values)


def describe_obstacle(obstacle: Fault | CannotCheck, wording: Wording) -> dict[str, Any]:
    if isinstance(obstacle, Fault):
        return {"$fault": describe_fact(obstacle.fact, wording)}
    return {
        "$no_checkpoint" if isinstance(obstacle, NoCheckpoint) else "$refusal": wording.stored(str(obstacle))
    }


def recall_obstacle(described: Any, wording: Wording) -> Fault | CannotCheck | None:
    if not isinstance(described, dict):
        return None
    if "$fault" in described:
        return Fault(recall_fact(described["$fault"], wording))
    if "$no_checkpoint" in described:
        return NoCheckpoint(wording.recalled(described["$no_checkpoint"]))
    return CannotCheck(wording.recalled(described["$refusal"])) if "$refusal" in described else None
