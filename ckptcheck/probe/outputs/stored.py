"""Tensors from the plain bytes that ckptcheck has found for them. Nothing is unpickled."""

from __future__ import annotations

from typing import Any

import torch


def tensors(places: dict[str, Any]) -> dict[str, Any]:
    return {name: _tensor(**place) for name, place in places.items()}


def _tensor(file: str, start: int, size: int, dtype: str, shape: list[int], rounded_to: str | None) -> Any:
    kind = getattr(torch, dtype)
    if not size:
        return torch.empty(shape, dtype=kind)
    data = bytearray(size)
    with open(file, "rb") as stream:
        stream.seek(start)
        stream.readinto(data)
    tensor = torch.frombuffer(data, dtype=kind).reshape(shape)
    if rounded_to:
        tensor = tensor.to(getattr(torch, rounded_to))
    return tensor.float() if tensor.is_floating_point() else tensor
