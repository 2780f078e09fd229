"""A model and its settings as plain values."""

from __future__ import annotations

import argparse
import dataclasses
import enum
from collections.abc import Mapping
from typing import Any

import torch

MAX_SETTINGS_DEPTH = 8


class Refused(Exception):
    """The model cannot be built, for a reason that is already in the user's words."""


class Unsupported(Exception):
    """Nothing is wrong with the model, but it cannot be built here."""


def model_answer(model: Any) -> dict[str, Any]:
    state = model.state_dict(keep_vars=True)
    names: dict[int, list[str]] = {}
    for name, value in state.items():
        if isinstance(value, torch.nn.Parameter):
            names.setdefault(id(value), []).append(name)
    return {
        "tensors": {name: described(value) for name, value in state.items()},
        "parameters": [name for name, value in model.named_parameters() if value.requires_grad],
        "ties": [group for group in names.values() if len(group) > 1],
    }


def described(value: Any) -> list[Any] | None:
    """Shape and dtype; None for what takes any value, such as a lazy layer's weight."""
    if not isinstance(value, torch.Tensor) or torch.nn.parameter.is_lazy(value):
        return None
    return [list(value.shape), str(value.dtype).replace("torch.", "")]


def stand_in(shape: list[int], dtype: str, value: float | None) -> Any:
    """A checkpoint's tensor without its numbers. Loaders read single ones, such as a version."""
    kind = getattr(torch, dtype, None)
    if not isinstance(kind, torch.dtype) or dtype.startswith("q"):
        kind = torch.float32
    if value is None:
        return torch.empty(shape, dtype=kind, device="meta")
    return torch.full(shape, value, dtype=kind, device="cpu")


def plain_settings(table: Any, depth: int = 0) -> dict[str, Any]:
    """Leaves out what JSON cannot hold."""
    result = {}
    for name, given in table.items():
        value = given.value if isinstance(given, enum.Enum) else given
        if isinstance(value, Mapping) and depth < MAX_SETTINGS_DEPTH:
            result[str(name)] = plain_settings(value, depth + 1)
        elif _is_plain(value, depth):
            result[str(name)] = value
    return result


def config_settings(arguments: dict[str, Any]) -> dict[str, Any]:
    """A constructor's arguments, with the entries of each config object among them in its place."""
    settings: dict[str, Any] = {}
    for name, value in arguments.items():
        if isinstance(value, Mapping):
            settings.update(value)
        elif isinstance(value, argparse.Namespace) or dataclasses.is_dataclass(value):
            settings.update(getattr(value, "__dict__", {}))
        else:
            settings[name] = value
    return plain_settings({name: value for name, value in settings.items() if value is not None})


def _is_plain(value: Any, depth: int) -> bool:
    if isinstance(value, (list, tuple)):
        return depth < MAX_SETTINGS_DEPTH and all(_is_plain(item, depth + 1) for item in value)
    return value is None or isinstance(value, (bool, int, float, str))
