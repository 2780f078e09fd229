"""Record which tensors of each restored model the script goes on to train."""

from __future__ import annotations

import weakref
from typing import Any

import torch

from ..patching import Function, around
from . import marks
from .session import emit_once

_optimizers: weakref.WeakSet[Any] = weakref.WeakSet()
# By the name that the model has in its restores.
_models: weakref.WeakValueDictionary[str, Any] = weakref.WeakValueDictionary()


def install() -> None:
    around(torch.optim.Optimizer, "__init__")(_init_optimizer)


def watch(name: str, model: Any) -> None:
    _models[name] = model
    _tell(name, model)


def _init_optimizer(original: Function, optimizer: Any, *args: Any, **kwargs: Any) -> None:
    original(optimizer, *args, **kwargs)
    _optimizers.add(optimizer)
    for name, model in list(_models.items()):
        _tell(name, model)


def _tell(name: str, model: Any) -> None:
    groups = (group for optimizer in _optimizers for group in getattr(optimizer, "param_groups", ()))
    held = {id(one) for group in groups for one in group["params"]}
    if held:
        with marks.unwatched():
            names = [key for key, one in model.named_parameters() if one.requires_grad and id(one) in held]
        emit_once("trains", model=name, names=names)
