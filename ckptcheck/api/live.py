"""Describe a module or a state dict in memory as a file's reader would. Nothing here imports torch."""

from __future__ import annotations

import argparse
import json
import sys
from collections import OrderedDict
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Protocol, TypeGuard

from ckptcheck.formats.checkpoints.saved_settings import find_settings
from ckptcheck.formats.checkpoints.torch_tensors import TensorReader
from ckptcheck.formats.checkpoints.weight_sets import MAX_WRAPPER_DEPTH, choose_weights
from ckptcheck.records.checkpoint import Checkpoint, Tensor
from ckptcheck.records.model import Model
from ckptcheck.records.source import Source


class Module(Protocol):
    """A `torch.nn.Module`."""

    def state_dict(self) -> Mapping[str, Any]: ...


class Memory(Source):
    """Stands where a file would: it has a name, and nothing lies beside it."""

    is_local = False
    # The chosen state dict itself.
    entries: Mapping[str, Any] = {}

    @property
    def parent(self) -> Source:
        return self

    def child(self, name: str) -> Source:
        return Memory(name)

    def children(self) -> list[Source]:
        return []

    def is_dir(self) -> bool:
        return False

    def is_file(self) -> bool:
        return False


class _Values:
    """A tensor's bytes, copied from its device only when a check reads them."""

    big_endian = False

    def __init__(self, source: Source, value: Any) -> None:
        self.source, self._value = source, value
        self.size: int = value.numel() * value.element_size()

    def start(self) -> None:
        return None

    def read(self, offset: int, length: int) -> bytes:
        self._value = self._value.detach().contiguous().reshape(-1)
        raw = self._value.view(sys.modules["torch"].uint8)[offset : offset + length]
        return bytes(raw.cpu().numpy())


class _Reader(TensorReader):
    def __init__(self, source: Source) -> None:
        super().__init__(source, {})
        self._memory = source
        self._values: dict[tuple[Any, ...], _Values] = {}

    def tensor(self, node: Any) -> Tensor | None:
        torch = sys.modules.get("torch")
        if torch is None or not isinstance(node, torch.Tensor):
            return None
        dtype, layout = str(node.dtype).removeprefix("torch."), _layout(node, torch)
        if layout != "dense":
            return Tensor(() if layout == "lazy" else tuple(node.shape), dtype, layout=layout)
        view = (node.device, node.data_ptr(), node.dtype, node.shape, node.stride())
        values = self._values.setdefault(view, _Values(self._memory, node))
        return Tensor(tuple(node.shape), dtype, values)


def _layout(value: Any, torch: Any) -> str:
    if torch.nn.parameter.is_lazy(value):
        return "lazy"
    if value.is_meta:
        return "meta"
    if value.is_quantized:
        return "quantized"
    if value.layout != torch.strided:
        return "sparse"
    return "dense" if type(value) in (torch.Tensor, torch.nn.Parameter) else "subclass"


def is_module(value: object) -> TypeGuard[Module]:
    # Asked of the class, because some dicts offer their keys as attributes.
    return callable(getattr(type(value), "state_dict", None))


def as_checkpoint(weights: object, key: str | None) -> Checkpoint:
    if is_module(weights):
        described = _described(type(weights).__name__, weights.state_dict(), key)
        return replace(described, settings=_config(weights))
    if isinstance(weights, Mapping):
        return _described("the state dict", weights, key)
    raise TypeError(f"expected a path, a state dict or a module, not {type(weights).__name__}")


def as_target(model: object) -> Model:
    if is_module(model):
        return replace(module_target(model, model.state_dict()), settings=_config(model))
    other = as_checkpoint(model, None)
    return Model("the target", other.tensors, settings=other.settings, checkpoint=other)


def module_target(model: Any, state: Mapping[str, Any]) -> Model:
    name = type(model).__name__
    reader = _Reader(Memory(name))
    tensors = {key: one for key, value in state.items() if (one := reader.tensor(value))}
    trainable = tuple(key for key, one in model.named_parameters() if one.requires_grad)
    own = Checkpoint(Memory(name), "state dict", tensors)
    return Model(name, tensors, parameters=trainable, checkpoint=own)


def ties(tensors: Mapping[str, Tensor]) -> tuple[tuple[str, ...], ...]:
    """The groups of names that stand for one tensor."""
    groups: dict[object, list[str]] = {}
    for name, tensor in tensors.items():
        groups.setdefault(tensor.identity or name, []).append(name)
    return tuple(tuple(names) for names in groups.values() if len(names) > 1)


def _config(model: Any) -> Mapping[str, Any]:
    """What a Hugging Face model would write to its config.json."""
    config: Any = getattr(model, "config", None)
    return json.loads(config.to_json_string(use_diff=False)) if hasattr(type(config), "to_diff_dict") else {}


def _described(name: str, content: Mapping[str, Any], key: str | None) -> Checkpoint:
    source = Memory(name)
    root = _plain(content if isinstance(content, dict) else dict(content), MAX_WRAPPER_DEPTH + 2)
    chosen, others = choose_weights(root, _Reader(source), key, source)
    source.entries = chosen.node
    outer = {} if chosen.key is None else root
    saved = {str(name): value for name, value in outer.items() if value is not chosen.node}
    metadata = getattr(chosen.node, "metadata", None)
    return Checkpoint(
        source,
        "state dict",
        chosen.tensors,
        key=chosen.key,
        other_keys=others,
        opaque=chosen.opaque,
        versions=metadata and {path: facts.get("version", 0) for path, facts in metadata.items()},
        settings=find_settings(saved, chosen.neighbours),
        saved=saved,
    )


class _Entries(dict[Any, Any]):
    metadata: Mapping[str, Any] | None = None


def _plain(value: Any, depth: int) -> Any:
    """With modules, namespaces and subclasses of dict as the dicts that the readers of files know."""
    if is_module(value):
        value = value.state_dict()
    elif isinstance(value, argparse.Namespace):
        value = vars(value)
    if not isinstance(value, dict) or not depth:
        return value
    entries = _Entries(
        (name, item if str(name).endswith("_extra_state") else _plain(item, depth - 1))
        for name, item in value.items()
    )
    if isinstance(value, OrderedDict):
        entries.metadata = vars(value).get("_metadata")
    return entries
