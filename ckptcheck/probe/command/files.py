"""Let the command read weights without the memory for them, and mark those that are the checkpoint's."""

from __future__ import annotations

import inspect
import json
import os
import pickle
import struct
import zipfile
from contextlib import suppress
from typing import Any, MutableMapping

import torch

from .. import failures
from ..patching import Function, after_import, around
from ..trace_load import traced
from . import seen
from .asked import is_checkpoint, question

# A larger file of weights gives tensors without values.
MAX_READ_BYTES = 128 << 20
MAX_NESTING = 3

_DTYPES = {"F64": "float64", "F32": "float32", "F16": "float16", "BF16": "bfloat16", "BOOL": "bool"}
_DTYPES.update(I64="int64", I32="int32", I16="int16", I8="int8", U8="uint8")

# The files of the checkpoint that have been opened.
opened: list[str] = []
# Those that torch's restricted loader has refused, unless a later attempt has read them.
refused: set[str] = set()
# By id, the tensors of its sets that are unlike the chosen one, each with the key of its set.
in_other_sets: dict[int, tuple[str, Any]] = {}


def install() -> None:
    around(torch, "load")(_load)
    around(torch, "load")(_noting_damage)
    around(torch.jit, "load")(_load_script)
    after_import("safetensors", _watch_safe_open)
    after_import("safetensors.torch", lambda module: around(module, "load_file")(_load_file))


def _is_large(path: Any) -> bool:
    return (
        isinstance(path, (str, os.PathLike))
        and os.path.isfile(path)
        and os.path.getsize(path) > MAX_READ_BYTES
    )


def _load(original: Function, f: Any, map_location: Any = None, *args: Any, **kwargs: Any) -> Any:
    path = f if isinstance(f, (str, os.PathLike)) else getattr(f, "name", None)
    try:
        return _read(original, f, path, *args, **kwargs)
    except pickle.UnpicklingError:
        if is_checkpoint(path):
            refused.add(os.path.realpath(path or ""))
        raise


def _read(original: Function, f: Any, path: Any, *args: Any, **kwargs: Any) -> Any:
    if not _is_large(path):
        return _marked(original(f, "cpu", *args, **kwargs), path)
    can_map = "mmap" in inspect.signature(original).parameters and zipfile.is_zipfile(os.fspath(path or ""))
    if can_map and not is_checkpoint(path):
        # It may be data, whose values count. The system refuses a map that is larger than its memory.
        with suppress(RuntimeError):
            return _marked(original(path, "cpu", *args, **{**kwargs, "mmap": True}), path)
    kwargs.pop("mmap", None)
    return _marked(original(f, "meta" if can_map or is_checkpoint(path) else "cpu", *args, **kwargs), path)


def _noting_damage(original: Function, f: Any, *args: Any, **kwargs: Any) -> Any:
    try:
        return original(f, *args, **kwargs)
    except Exception:
        if isinstance(f, (str, os.PathLike)) and os.path.isfile(f):
            seen.note_opened(f)
        raise


def _load_script(original: Function, f: Any, *args: Any, **kwargs: Any) -> Any:
    module = original(f, *args, **kwargs)
    seen.note_file(f, module)
    return module


def _load_file(original: Function, filename: Any, *args: Any, **kwargs: Any) -> Any:
    if not _is_large(filename):
        return _marked(original(filename), filename)
    file = _HeaderOnly(filename)
    return _marked({name: file.get_tensor(name) for name in file.entries}, filename)


def _marked(content: Any, path: Any) -> Any:
    if is_checkpoint(path):
        opened.append(path)
        refused.discard(os.path.realpath(path))
        failures.note_loaded(path, content)
        _mark(content, ())
    seen.note_file(path, content)
    return content


def _mark(table: Any, key: tuple[str, ...]) -> None:
    """Each set that is like the chosen weights, as an averaged copy of them is."""
    has_room = len(key) < MAX_NESTING
    for place, item in enumerate(table) if has_room and type(table) in (list, tuple) else ():
        _mark(item, (*key, str(place)))
    if not isinstance(table, MutableMapping):
        return
    stored = question["stored"]
    tensors = {
        name: value for name, value in table.items() if type(value) in (torch.Tensor, torch.nn.Parameter)
    }
    if tensors and all(
        name in stored and list(each.shape) == stored[name][0] for name, each in tensors.items()
    ):
        for name, tensor in tensors.items():
            table[name] = traced(tensor.detach(), name)
        return
    if ".".join(key) in question["other_keys"]:
        in_other_sets.update((id(tensor), (".".join(key), tensor)) for tensor in tensors.values())
    for name, value in table.items() if has_room else ():
        _mark(value, (*key, str(name)))


def _watch_safe_open(module: Any) -> None:
    safe_open = module.safe_open

    def light(filename: Any, framework: str = "pt", *args: Any, **kwargs: Any) -> Any:
        if framework == "pt":
            seen.note_opened(filename)
        is_light = framework == "pt" and _is_large(filename)
        return _HeaderOnly(filename) if is_light else safe_open(filename, framework)

    module.safe_open = light


class _HeaderOnly:
    """In place of `safetensors.safe_open`, which maps all of a file."""

    def __init__(self, path: Any) -> None:
        with open(path, "rb") as stream:
            self.entries = json.loads(stream.read(struct.unpack("<Q", stream.read(8))[0]))
        self._metadata = self.entries.pop("__metadata__", None)

    def __enter__(self) -> _HeaderOnly:
        return self

    def __exit__(self, *details: Any) -> None:
        pass

    def keys(self) -> list[str]:
        return list(self.entries)

    offset_keys = keys

    def metadata(self) -> Any:
        return self._metadata

    def get_tensor(self, name: str) -> Any:
        entry = self.entries[name]
        dtype = getattr(torch, _DTYPES.get(entry["dtype"], "float32"))
        return torch.empty(entry["shape"], dtype=dtype, device="meta")

    def get_slice(self, name: str) -> Any:
        tensor, entry = self.get_tensor(name), self.entries[name]
        tensor.get_shape, tensor.get_dtype = lambda: entry["shape"], lambda: entry["dtype"]
        return tensor
