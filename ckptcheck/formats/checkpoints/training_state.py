"""Find the optimizers and schedulers in a checkpoint and its companion files, by what they hold."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from ckptcheck.files.text import read_json
from ckptcheck.formats.checkpoints.file_readers import read_file
from ckptcheck.formats.checkpoints.torch_tensors import TensorReader
from ckptcheck.formats.pickles.values import mapping, plain, scalar, sequence
from ckptcheck.records.checkpoint import Checkpoint
from ckptcheck.records.training import Optimizer, ParameterGroup, TrainingState

MAX_DEPTH = 3
MAX_SEARCHED_ENTRIES = 32

_PICKLED_COMPANIONS = ("optimizer", "scheduler", "training_args")


def read_training_state(checkpoint: Checkpoint) -> TrainingState:
    optimizers: list[Optimizer] = []
    schedulers: list[Mapping[str, Any]] = []
    records: dict[str, Any] = {}
    for name, node, holder in _saved(checkpoint):
        reader = TensorReader(holder.source, holder.pickled.storages if holder.pickled else {})
        states = list(_states(name, node, 0))
        optimizers += [_optimizer(where, found, reader) for where, found in states if _is_optimizer(found)]
        schedulers += [plain(found) for _, found in states if not _is_optimizer(found)]
        if not any(_is_optimizer(found) for _, found in states) and name not in checkpoint.other_keys:
            records[name] = plain(node)
        elif not _is_optimizer(node) and (counters := _counters(node)):
            records[name] = counters
    if "trainer_state" in checkpoint.companions:
        records["trainer_state"] = read_json(checkpoint.companions["trainer_state"])
    return TrainingState(tuple(optimizers), tuple(schedulers), records)


def _saved(checkpoint: Checkpoint) -> Iterator[tuple[str, Any, Checkpoint]]:
    for name, node in checkpoint.saved.items():
        yield name, node, checkpoint
    for role in _PICKLED_COMPANIONS:
        companion = read_file(checkpoint.companions[role]) if role in checkpoint.companions else None
        if companion and companion.pickled:
            yield role, companion.pickled.root, companion


def _counters(wrapper: Any) -> dict[str, int]:
    """A wrapper around an optimizer may count the steps itself."""
    return {str(name): value for name, value in (mapping(wrapper) or {}).items() if type(value) is int}


def _is_optimizer(node: Any) -> bool:
    return {"state", "param_groups"} <= (mapping(node) or {}).keys()


def _states(where: str, node: Any, depth: int) -> Iterator[tuple[str, Any]]:
    entries = mapping(node)
    if _is_optimizer(node) or (entries and "last_epoch" in entries):
        yield where, node
        return
    children = entries if entries is not None else dict(enumerate(sequence(node) or ()))
    if depth < MAX_DEPTH and len(children) <= MAX_SEARCHED_ENTRIES:
        for key, child in children.items():
            yield from _states(f"{where}.{key}", child, depth + 1)


def _optimizer(where: str, node: Any, reader: TensorReader) -> Optimizer:
    entries = mapping(node) or {}
    groups = []
    for group in map(mapping, sequence(entries["param_groups"]) or ()):
        keys = map(scalar, sequence((group or {}).get("params")) or ())
        options = plain({name: value for name, value in (group or {}).items() if name != "params"})
        groups.append(ParameterGroup(tuple(key for key in keys if isinstance(key, int | str)), options))
    moments = {
        key: {str(name): t for name, value in (mapping(state) or {}).items() if (t := reader.tensor(value))}
        for key, state in (mapping(entries["state"]) or {}).items()
    }
    return Optimizer(where, node, tuple(groups), moments)
