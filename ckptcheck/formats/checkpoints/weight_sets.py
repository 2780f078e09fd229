"""Find the sets of weights in a saved object, and choose the one that a loader would usually take."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from ckptcheck.formats.checkpoints.torch_tensors import TensorReader
from ckptcheck.formats.pickles.values import attributes, class_name, mapping, members, sequence
from ckptcheck.records.checkpoint import Tensor
from ckptcheck.records.errors import CannotCheck, over_limit
from ckptcheck.records.source import Source
from ckptcheck.records.wording import listing

MAX_WRAPPER_DEPTH = 4
MAX_MODULES = 500_000
MAX_NAME_LENGTH = 4096
MAX_LISTED_SETS = 64

# Best first.
_USUAL_KEYS = (
    *("state_dict", "model", "model_state_dict", "model_state", "module", "net", "network", "weights"),
    *("params", "model_weights", "net_state_dict", "state"),
)
_AVERAGED = re.compile(r"(^|[._])(ema|swa|avg|averaged|teacher)([._]|$)", re.I)
_NOT_WEIGHTS = re.compile(r"optim|sched|scaler|rng|random_state|^loops$|^callbacks$|^meters$|^metrics$", re.I)


class WeightSet(NamedTuple):
    key: str | None
    node: Any
    tensors: dict[str, Tensor]
    opaque: tuple[str, ...] = ()
    versions: dict[str, int] | None = None
    # The entries beside it, which may hold its own settings.
    neighbours: Mapping[Any, Any] = {}


def choose_weights(
    root: Any, reader: TensorReader, key: str | None, source: Source
) -> tuple[WeightSet, dict[str, int]]:
    """The chosen set, and the number of tensors in each of the others."""
    sets = list(_weight_sets(root, reader, source))
    if key is None:
        chosen = min(sets, key=_preference, default=WeightSet(None, None, {}))
    else:
        exact = [found for found in sets if found.key == key]
        inside = exact or [found for found in sets if (found.key or "").startswith(f"{key}.")]
        if not exact and len(inside) != 1:
            known = listing((found.key for found in sets if found.key), 8)
            choice = f"it has {known}" if known else "its weights are at the top, so leave --key out"
            raise CannotCheck(f"{source} has no one set of weights at the key '{key}'; {choice}")
        chosen = inside[0]
    return chosen, {s.key: len(s.tensors) for s in sets if s.key and s is not chosen and _is_model(s)}


def below(tensors: Mapping[str, Tensor], key: str, source: Source) -> dict[str, Tensor]:
    """In a flat format, `--key` picks the names under a prefix."""
    prefix = f"{key}."
    picked = {name[len(prefix) :]: tensor for name, tensor in tensors.items() if name.startswith(prefix)}
    if not picked:
        raise CannotCheck(f"{source} holds one set of weights, and no name in it starts with '{prefix}'")
    return picked


def _is_model(found: WeightSet) -> bool:
    """A loss or a step count saved as a tensor is no second model."""
    return any(len(tensor.shape) > 1 or "." in name for name, tensor in found.tensors.items())


def _preference(found: WeightSet) -> tuple[bool, bool, int, int]:
    path = found.key or ""
    ranks = [_USUAL_KEYS.index(part) if part in _USUAL_KEYS else None for part in path.split(".")]
    usual = min(rank for rank in ranks if rank is not None) if None not in ranks else len(_USUAL_KEYS)
    is_usual = usual < len(_USUAL_KEYS)
    return (not (is_usual or _is_model(found)), bool(_AVERAGED.search(path)), usual, -len(found.tensors))


def _weight_sets(root: Any, reader: TensorReader, source: Source) -> Iterator[WeightSet]:
    if (tensor := reader.tensor(root)) is not None:
        yield WeightSet(None, root, {"tensor": tensor})
        return
    waiting: deque[tuple[tuple[str, ...], Any, Mapping[Any, Any]]] = deque([((), root, {})])
    seen = set()
    while waiting:
        path, node, neighbours = waiting.popleft()
        if id(node) in seen:
            continue
        seen.add(id(node))
        key = ".".join(path) or None
        if _is_module(node):
            yield WeightSet(key, node, _module_tensors(node, reader, source), neighbours=neighbours)
            continue
        entries = _entries(node, at_top=not path)
        if "param_groups" in entries:
            continue
        tensors = {str(name): t for name, value in entries.items() if (t := reader.tensor(value)) is not None}
        rest = (
            {str(n): v for n, v in entries.items() if str(n) not in tensors}
            if len(tensors) < len(entries)
            else {}
        )
        if tensors and (len(tensors) >= len(rest) or any("." in name for name in tensors)):
            yield WeightSet(key, node, tensors, tuple(rest), _versions(node), neighbours)
        if len(path) < MAX_WRAPPER_DEPTH:
            waiting.extend(
                ((*path, name), value, entries if path else {})
                for name, value in rest.items()
                if not isinstance(value, str | int | float | None)
                and not _NOT_WEIGHTS.search(name)
                and not name.endswith(("_extra_state", "_packed_params"))
            )


def _entries(node: Any, at_top: bool) -> Mapping[Any, Any]:
    items = sequence(node)
    if items is not None:
        return dict(enumerate(items)) if at_top or len(items) <= MAX_LISTED_SETS else {}
    if class_name(node).startswith("omegaconf."):
        return {}
    return members(node) or {}


def _versions(state_dict: Any) -> dict[str, int] | None:
    metadata = mapping(attributes(state_dict).get("_metadata"))
    if metadata is None:
        return None
    versions = ((path, (mapping(facts) or {}).get("version")) for path, facts in metadata.items())
    return {str(path): version for path, version in versions if type(version) is int}


def _is_module(node: Any) -> bool:
    state = attributes(node)
    return "_modules" in state and "_parameters" in state


def _module_tensors(root: Any, reader: TensorReader, source: Source) -> dict[str, Tensor]:
    """What `state_dict()` would give: a shared child appears under each of its names."""
    tensors: dict[str, Tensor] = {}
    waiting = [("", root)]
    for _ in range(MAX_MODULES):
        if not waiting:
            return tensors
        prefix, module = waiting.pop()
        if len(prefix) > MAX_NAME_LENGTH:
            raise over_limit(source, "characters in a module's name", MAX_NAME_LENGTH)
        state = attributes(module)
        unsaved = sequence(state.get("_non_persistent_buffers_set")) or ()
        for group in ("_parameters", "_buffers"):
            for name, value in (mapping(state.get(group)) or {}).items():
                if name not in unsaved and (tensor := reader.tensor(value)) is not None:
                    tensors[f"{prefix}{name}"] = tensor
        children = (mapping(state.get("_modules")) or {}).items()
        waiting.extend(reversed([(f"{prefix}{name}.", child) for name, child in children]))
    raise over_limit(source, "modules", MAX_MODULES)
