"""Build torch's tensors from a checkpoint's description, so that loading runs none of the file's code."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import torch

from ckptcheck.api.live import Memory
from ckptcheck.formats.checkpoints.numbers import blocks, numpy_dtype, why_unreadable
from ckptcheck.records.checkpoint import Checkpoint, Tensor
from ckptcheck.records.errors import CannotCheck


def read_values(checkpoint: Checkpoint, names: Collection[str]) -> dict[str, Any]:
    if isinstance(checkpoint.source, Memory):
        return {name: checkpoint.source.entries[name] for name in names}
    values: dict[str, Any] = {}
    first_names: dict[object, str] = {}
    for name in names:
        tensor = checkpoint.tensors.get(name)
        if tensor is not None and not why_unreadable(tensor) and hasattr(torch, tensor.dtype):
            twin = first_names.setdefault((tensor.identity or name, tensor.dtype), name)
            values[name] = _built(tensor) if twin == name else values[twin]
    if unread := [name for name in names if name not in values]:
        values |= _through_torch(checkpoint, unread)
    return values


def _built(tensor: Tensor) -> Any:
    dtype = getattr(torch, tensor.dtype)
    if not tensor.elements:
        return torch.empty(tensor.shape, dtype=dtype, device="cpu")
    flat, filled = np.empty(tensor.elements, numpy_dtype(tensor.dtype)), 0
    for block in blocks(tensor):
        flat[filled : filled + block.size] = block
        filled += block.size
    # As bytes, since torch does not know numpy's bfloat16 and float8.
    return torch.frombuffer(flat.view(np.uint8), dtype=dtype).view(tensor.shape)


def _through_torch(checkpoint: Checkpoint, names: Collection[str]) -> dict[str, Any]:
    """Sparse and quantized tensors, and a module's extra state, are for torch's restricted loader."""
    try:
        content = torch.load(checkpoint.files[0].path, map_location="cpu", weights_only=True)
        return {name: _at(content, checkpoint.key)[name] for name in names}
    except Exception as error:
        first = next(iter(names))
        raise CannotCheck(
            f"{first} in {checkpoint.path} is not a plain tensor, and torch.load(weights_only=True) cannot "
            "read it; if you trust the file, read it yourself and pass the state dict"
        ) from error


def _at(content: Mapping[str, Any], key: str | None) -> Any:
    for part in key.split(".") if key else ():
        content = content[part]
    return content
