"""Write a target down as the table that `spec.load` reads back."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from ckptcheck.config.references import resolved
from ckptcheck.config.setting_names import kind_of, known_kind, name_of
from ckptcheck.config.setting_values import is_open, is_path
from ckptcheck.conventions.general import TASK_SETTINGS
from ckptcheck.conventions.resuming import RESUME_SETTINGS
from ckptcheck.files import hub_cache
from ckptcheck.files.locate import locate
from ckptcheck.formats.model_config import is_own_config
from ckptcheck.formats.vocabularies import read_file
from ckptcheck.records.checkpoint import Tensor
from ckptcheck.records.model import Binding, Model
from ckptcheck.records.settings import leaves
from ckptcheck.records.source import Source
from ckptcheck.records.vocabulary import Vocabulary
from ckptcheck.targets.spec_loader import loader_table
from ckptcheck.targets.spec_sizes import HUB_SCHEME
from ckptcheck.targets.spec_syntax import VERSION, fold, order_digest

_Axes = dict[tuple[str, int], str]


def spec_of(target: Model, bindings: Sequence[Binding], home: str) -> dict[str, Any]:
    """Paths are written relative to `home`, the spec's folder."""
    sizes: dict[str, Any] = {}
    axes: _Axes = {}
    unchecked = list(target.loader.unrecorded)
    for binding in bindings:
        vocabulary = binding.vocabulary
        stored = _as_stored(vocabulary)
        name = _size_name(vocabulary, stored, sizes)
        if vocabulary.role == "labels" and sorted(vocabulary.tokens) == list(range(vocabulary.size)):
            sizes[name] = {"labels": [vocabulary.tokens[index] for index in range(vocabulary.size)]}
        elif stored:
            sizes[name] = _reference(target, binding, stored[0], home)
        else:
            unchecked.append(f"the tokens of {os.path.basename(vocabulary.path)}")
            continue
        axes.update(dict.fromkeys(binding.axes.items(), name))
    tensors = target.tensors or {}
    dtype = next(iter(Counter(tensor.dtype for tensor in tensors.values()).most_common(1)), ("",))[0]
    entries = {name: _entry(name, tensor, axes, name in target.optional) for name, tensor in tensors.items()}
    spec = {
        "version": VERSION,
        "sizes": sizes,
        "dtype": dtype,
        "tensors": {name: _written(*entry, dtype) for name, entry in fold(entries).items()} or None,
        "partial": target.partial,
        "ties": [list(tie) for tie in target.ties],
        "loader": loader_table(target.loader),
        "settings": _settings(target.settings, target.knows_every_tensor and target.checkpoint is None),
        "unchecked": unchecked,
    }
    return {key: value for key, value in spec.items() if value or key == "tensors"}


def _as_stored(vocabulary: Vocabulary) -> tuple[Vocabulary, bool] | None:
    """As its file gives it, without what a run adds; and whether the file holds others too."""
    source = locate(vocabulary.path) if vocabulary.path.startswith(HUB_SCHEME) else Source(vocabulary.path)
    found = read_file(source) if source.is_file() and vocabulary.role != "labels" else []
    same = found if len(found) == 1 else [other for other in found if other.name == vocabulary.name]
    return (same[0], len(found) > 1) if len(same) == 1 else None


def _size_name(
    vocabulary: Vocabulary, stored: tuple[Vocabulary, bool] | None, taken: Mapping[str, Any]
) -> str:
    if stored and stored[1] and vocabulary.name not in taken:
        return vocabulary.name
    names = (vocabulary.role, vocabulary.name, *(f"vocab{number or ''}" for number in range(len(taken) + 1)))
    return next(name for name in names if name and name not in taken)


def _portable(path: str, home: str) -> str:
    """A file of a Hub model goes by the model's name, since each machine has its own cache."""
    if path.startswith(HUB_SCHEME):
        return path
    if (name := hub_cache.hub_name(path)) and hub_cache.cached(name):
        return HUB_SCHEME + name
    try:
        return os.path.relpath(path, home).replace(os.sep, "/")
    except ValueError:  # On another drive.
        return os.path.abspath(path)


def _reference(target: Model, binding: Binding, stored: Vocabulary, home: str) -> dict[str, Any]:
    entry: dict[str, Any] = {"vocab": _portable(stored.path, home)}
    if target.tensors and binding.axes:
        name, axis = next(iter(binding.axes.items()))
        rows = target.tensors[name].shape[axis]
        # A model that may be padded takes its size from its config, whatever the tokenizer holds.
        is_fixed = stored.allows_padding or rows < stored.size
        entry |= {"rows": rows} if is_fixed else {"plus": rows - stored.size}
    return entry | {"order": order_digest(stored, stored.size)}


def _entry(name: str, tensor: Tensor, axes: _Axes, optional: bool) -> tuple[Any, str, bool]:
    shape = tuple(axes.get((name, axis), size) for axis, size in enumerate(tensor.shape))
    return None if tensor.layout == "lazy" else shape, tensor.dtype, optional


def _written(shape: Any, dtype: str, optional: bool, usual: str) -> Any:
    table: dict[str, Any] = {"shape": "any" if shape is None else list(shape)}
    if dtype != usual:
        table["dtype"] = dtype or "any"
    if optional:
        table["optional"] = True
    return table if len(table) > 1 else table["shape"]


def _settings(settings: Mapping[str, Any], is_built: bool) -> dict[str, Any]:
    """Only those that a check reads. A spec is committed, and the rest may hold paths and passwords."""
    kept: dict[str, Any] = {}
    is_own = is_built or is_own_config(settings)
    for path, written in leaves(settings):
        value = resolved(settings, path, written)
        name = name_of(path)
        is_models = name.about == "model" or (name.about == "any" and is_own)
        # Text of unknown meaning may be a secret, unless a library wrote it to describe the model.
        describes = (is_own_config(settings) or "rope" in name.scope) and kind_of(name) != "unknown"
        is_safe = is_models and (describes or not isinstance(value, str | list))
        is_read = kind != "training" if (kind := known_kind(name)) else is_safe
        is_named = path[-1] in (*TASK_SETTINGS, *RESUME_SETTINGS) or path[-2:] in _NAMED_PARTS
        if (is_read or is_named) and not is_open(value) and not is_path(value) and _is_plain(value):
            table = kept
            for part in path[:-1]:
                table = table.setdefault(part, {})
            table[path[-1]] = value
    return kept


def _is_plain(value: Any) -> bool:
    if isinstance(value, list):
        return all(map(_is_plain, value))
    return value is None or isinstance(value, bool | int | float | str)


_NAMED_PARTS = {
    (table, key)
    for table in ("task", "optimizer", "criterion", "lr_scheduler")
    for key in ("_name", "_target_", "class_path", "name", "type")
}
