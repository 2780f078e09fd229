"""A checkpoint as its tensors' names and shapes, its settings, and the outline of its training state."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from typing import Any

from ckptcheck.formats.checkpoints.torch_tensors import TensorReader
from ckptcheck.formats.pickles.values import attributes, class_name, plain
from ckptcheck.formats.vocabularies.maps import DescribedEntry, saved_under
from ckptcheck.locking.folding import fold_lines, unfold_lines
from ckptcheck.locking.remarks import Wording, describe_remarks, recall_remarks
from ckptcheck.locking.tensors import describe_tensors, recall_tensors
from ckptcheck.locking.trees import TreeWriter, as_object, recall_tree
from ckptcheck.locking.vocabularies import describe_vocabularies, recall_vocabularies
from ckptcheck.records.checkpoint import Checkpoint, Pickled
from ckptcheck.records.source import Source

_AS_SETTINGS = {"$settings": True}


def describe_checkpoint(checkpoint: Checkpoint, wording: Wording, ends: Collection[int]) -> dict[str, Any]:
    pickled, tensors = checkpoint.pickled, checkpoint.tensors
    writer = TreeWriter(
        wording.checkout, TensorReader(checkpoint.source, pickled.storages if pickled else {})
    )
    if checkpoint.format == "safetensors":
        # Its order is that of the alphabet and the shards, which means nothing and hardly folds.
        tensors = {name: tensors[name] for name in sorted(tensors, key=_by_number)}
    settings = writer.table(checkpoint.settings)
    saved = {
        name: _unless_settings(value, settings) for name, value in writer.table(checkpoint.saved).items()
    }
    versions = checkpoint.versions
    described = {
        "format": checkpoint.format,
        "source": wording.stored(checkpoint.path),
        "files": [wording.stored(file.path) for file in checkpoint.files],
        "key": checkpoint.key,
        "other_keys": dict(checkpoint.other_keys),
        "tensors": describe_tensors(tensors),
        "opaque": fold_lines(checkpoint.opaque),
        "versions": fold_lines(f"{module}.: {version}" for module, version in (versions or {}).items()),
        "has_versions": versions is not None,
        "settings": settings,
        "saved": saved,
        "vocabularies": describe_held(checkpoint.saved, wording, ends),
        "companions": {role: wording.stored(file.path) for role, file in checkpoint.companions.items()},
        "fitted": dict(checkpoint.fitted),
        "remarks": describe_remarks(checkpoint.remarks, wording),
    }
    if pickled:
        public = {name: v for name, v in attributes(pickled.weights).items() if not str(name).startswith("_")}
        described["pickle"] = {
            "protocol": pickled.protocol,
            "class": class_name(pickled.weights),
            "attributes": writer.table(public),
        }
    return {key: value for key, value in described.items() if value}


def _by_number(name: str) -> list[Any]:
    return [int(part) if at % 2 else part for at, part in enumerate(re.split(r"([0-9]{1,18})", name))]


def _unless_settings(value: Any, settings: Mapping[str, Any]) -> Any:
    return _AS_SETTINGS if settings and _without_classes(value) == settings else value


def _without_classes(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    return {key: _without_classes(entry) for key, entry in value.items() if key != "$class"}


def describe_held(saved: Mapping[str, Any], wording: Wording, ends: Collection[int]) -> dict[str, Any]:
    held = {name: saved_under(name, value, wording.source) for name, value in saved.items()}
    return {name: describe_vocabularies(found, wording, ends) for name, found in held.items() if found}


def recall_checkpoint(described: Mapping[str, Any], wording: Wording) -> Checkpoint:
    source = wording.source
    settings = recall_tree(described.get("settings", {}), source)
    saved = {
        name: settings if value == _AS_SETTINGS else recall_tree(value, source)
        for name, value in described.get("saved", {}).items()
    }
    for name, vocabularies in described.get("vocabularies", {}).items():
        saved[name] = DescribedEntry.of(saved.get(name), recall_vocabularies(vocabularies, wording))
    pairs = (line.rpartition(".: ") for line in unfold_lines(described.get("versions", ())))
    pickled = None
    if pickle := described.get("pickle"):
        weights = as_object(pickle["class"], recall_tree(pickle["attributes"], source))
        pickled = Pickled(saved, pickle["protocol"], {}, weights)

    def source_of(text: str) -> Source:
        path = wording.recalled(text)
        return source if path == source.path else Source(path)

    return Checkpoint(
        source_of(described["source"]),
        described["format"],
        recall_tensors(described.get("tensors", ()), source),
        files=tuple(map(source_of, described.get("files", ()))),
        key=described.get("key"),
        other_keys=dict(described.get("other_keys", {})),
        opaque=tuple(unfold_lines(described.get("opaque", ()))),
        versions={module: int(n) for module, _, n in pairs} if described.get("has_versions") else None,
        settings=plain(settings),
        saved=saved,
        companions={role: source_of(path) for role, path in described.get("companions", {}).items()},
        fitted=dict(described.get("fitted", {})),
        pickled=pickled,
        remarks=recall_remarks(described.get("remarks", ()), wording),
    )
