"""A spec's `loader`: what the code that loads the model repairs by itself, and what stops it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Any

from ckptcheck.records.checkpoint import Checkpoint, Tensor
from ckptcheck.records.errors import CannotCheck
from ckptcheck.records.model import Loader, Model
from ckptcheck.targets.spec_syntax import check_keys, texts

_KEYS = {
    "name": (str,),
    "stops_on_missing": (bool,),
    "stops_on_unexpected": (bool,),
    "prefix": (str,),
    "renames": (dict,),
    "drops": (list,),
}


def loader_table(loader: Loader) -> dict[str, Any]:
    """Only what differs from a strict `load_state_dict`."""
    changed = {key: getattr(loader, key) for key in _KEYS if getattr(loader, key) != getattr(Loader(), key)}
    return {key: list(value) if isinstance(value, tuple) else value for key, value in changed.items()}


def with_loader(target: Model, table: Mapping[str, Any], checkpoint: Checkpoint | None) -> Model:
    where = f"{target.path}: loader"
    check_keys(where, table, _KEYS)
    given = {key: value for key, value in table.items() if value is not None}
    loader = target.loader._replace(**given)._replace(
        drops=tuple(texts(f"{where}: drops", given.get("drops", [])))
    )
    if not all(isinstance(text, str) and text for pair in loader.renames.items() for text in pair):
        raise CannotCheck(f"{where}: renames must give a name for a name")
    if checkpoint is None or not (loader.prefix or loader.renames or loader.drops):
        return replace(target, loader=loader)
    wanted = target.tensors or {}
    names = {name: _name_after_load(name, loader, wanted) for name in checkpoint.tensors}
    spare = (name for name in names if names[name] not in wanted)
    return replace(
        target,
        loader=loader,
        tensors_after_load={names[name]: tensor for name, tensor in checkpoint.tensors.items()},
        stored_names={new: name for name, new in names.items() if new != name},
        dropped=frozenset(names[n] for n in spare if any(fnmatchcase(n, glob) for glob in loader.drops)),
    )


def _name_after_load(name: str, loader: Loader, wanted: Mapping[str, Tensor]) -> str:
    if name in wanted:
        return name
    for old, new in loader.renames.items():
        name = f".{name}.".replace(f".{old}.", f".{new}.")[1:-1]
    start = f"{loader.prefix}." if loader.prefix else ""
    return next((other for other in (name, start + name, name.removeprefix(start)) if other in wanted), name)
