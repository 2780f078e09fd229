"""The objects that a trace keeps track of: what a file holds, and the tables and models that code makes."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from ckptcheck.formats.checkpoints.torch_tensors import TensorReader
from ckptcheck.formats.pickles.values import attributes, class_name, mapping, scalar
from ckptcheck.jobs.project import Definition
from ckptcheck.records.checkpoint import AbsentStorage, Checkpoint, Tensor

# The undecided conditions that some code runs under, outermost first.
Conditions = tuple[int, ...]


@dataclass(eq=False)
class Tracked:
    """A dict, unless a subclass says otherwise. An entry that is undecided may also be absent."""

    conditions: Conditions = ()
    entries: dict[Any, Any] = field(default_factory=dict)
    # Whether code that was not followed may have changed it.
    is_lost: bool = False

    def lose(self) -> None:
        if not self.is_lost:
            self.is_lost = True
            lose(list(self.entries.values()))


@dataclass(eq=False)
class Instance(Tracked):
    """Its entries are its attributes. With no `definition`, it is a library's model."""

    definition: Definition | None = None
    is_model: bool = False
    # The whole numbers that it was built with, as long as nothing has changed it since.
    sizes: dict[str, int] = field(default_factory=dict)
    built_at: str = ""


@dataclass(eq=False)
class Wrapped(Tracked):
    """A model inside DataParallel or its like, whose tensors' names all start with `module.`."""

    inner: Any = None


@dataclass(eq=False)
class Loaded(Tracked):
    """What one call of `torch.load` gives, or an entry of that. `entries` holds what code has reached."""

    node: Any = None
    reader: TensorReader | None = None
    # The keys that lead to it, from the whole that was loaded.
    keys: tuple[Any, ...] = ()
    whole: Loaded | None = None
    path: str = ""

    @cached_property
    def kind(self) -> Literal["dict", "list", "model", "other"]:
        if type(self.node) is dict or class_name(self.node) == "collections.OrderedDict":
            return "dict"
        if type(self.node) in (list, tuple):
            return "list"
        return "model" if {"_modules", "_parameters"} <= attributes(self.node).keys() else "other"

    @cached_property
    def stored(self) -> Mapping[Any, Any]:
        if self.kind == "list":
            return dict(enumerate(self.node))
        table = attributes(self.node)["_modules"] if self.kind == "model" else self.node
        entries = mapping(table) if self.kind != "other" else None
        return {scalar(key): value for key, value in (entries or {}).items()}

    @cached_property
    def tensors(self) -> dict[str, Tensor]:
        if self.kind != "dict" or self.reader is None:
            return {}
        found = (
            (key, v if isinstance(v, Tensor) else self.reader.tensor(v)) for key, v in self.stored.items()
        )
        return {key: tensor for key, tensor in found if tensor is not None and isinstance(key, str)}

    @property
    def is_state_dict(self) -> bool:
        """A loss saved as a tensor does not make one of a wrapper."""
        return 2 * len(self.tensors) > len(self.stored) and any("." in name for name in self.tensors)

    def entry(self, key: Any) -> Any:
        if key not in self.entries:
            self.entries[key] = Loaded(
                self.conditions,
                node=self.stored[key],
                reader=self.reader,
                keys=(*self.keys, key),
                whole=self.whole or self,
                path=self.path,
            )
        return self.entries[key]

    def keys_of_weights(self) -> list[Any]:
        inner = ((key, Loaded(node=node, reader=self.reader)) for key, node in self.stored.items())
        return [key for key, entry in inner if entry.is_state_dict]


def lose(value: Any) -> None:
    if isinstance(value, Tracked):
        value.lose()
    elif isinstance(value, list):
        for item in value:
            lose(item)


def is_from_lock(checkpoint: Checkpoint) -> bool:
    return any(isinstance(tensor.storage, AbsentStorage) for tensor in checkpoint.tensors.values())


def as_loaded(checkpoint: Checkpoint, path: str) -> Loaded | None:
    """None for a format that no plain load gives as it is stored."""
    pickled = checkpoint.pickled
    if checkpoint.files != (checkpoint.source,) or not checkpoint.tensors:
        return None
    reader = TensorReader(checkpoint.source, pickled.storages if pickled else {})
    if checkpoint.format == "safetensors":
        return None if checkpoint.key else Loaded(node=dict(checkpoint.tensors), reader=reader, path=path)
    if pickled is None or checkpoint.format not in ("torch-zip", "torch-legacy"):
        return None
    if not is_from_lock(checkpoint):
        return Loaded(node=pickled.root, reader=reader, path=path)
    key, is_dict = (
        checkpoint.key or "",
        class_name(pickled.weights).strip(".") in ("", "collections.OrderedDict"),
    )
    if not is_dict or "." in key or key.isdigit():
        return None
    weights = {**dict.fromkeys(checkpoint.opaque), **checkpoint.tensors}
    return Loaded(node={**checkpoint.saved, key: weights} if key else weights, reader=reader, path=path)
