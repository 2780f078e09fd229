"""Which module of one model stands for which of another: the one with the same weights, or the same name."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

import torch


def weight_marks(model: Any) -> dict[str, list[Any]]:
    """For each module, a mark for each of its own parameters, which is the same in any layout."""
    return {
        name: [_mark(each) for each in module.parameters(recurse=False) if each.dtype == torch.float32]
        for name, module in model.named_modules()
    }


def _mark(parameter: Any) -> tuple[int, int]:
    return parameter.numel(), int(parameter.detach().contiguous().view(torch.int32).sum(dtype=torch.int64))


def counterparts(old: dict[str, list[Any]], new: dict[str, list[Any]]) -> dict[str, str]:
    """From the new model's modules to the old one's."""
    if old.keys() == new.keys():
        return {name: name for name in new}
    found = _by_weights(old, new)
    below = defaultdict(list)
    for name, other in found.items():
        parts = name.split(".")
        for depth in range(1, len(parts)):
            below[".".join(parts[:depth])].append(other)
    free = old.keys() - found.values()
    # Parents come before their children.
    for name in new:
        parent, _, own = name.rpartition(".")
        beside = f"{found[parent]}.{own}" if parent in found else name
        if name not in found and name in free:
            found[name] = name
        elif name not in found and len(below[name]) > 1:
            found[name] = _holder(below[name])
        elif name not in found and beside in free:
            found[name] = beside
    # A holder that several modules lead to is more than each of the inner ones.
    outermost: dict[str, str] = {}
    for name in new:
        if name in found:
            outermost.setdefault(found[name], name)
    return {name: other for other, name in outermost.items()}


def _by_weights(old: dict[str, list[Any]], new: dict[str, list[Any]]) -> dict[str, str]:
    """Tied weights have several owners, which are taken in order. Weights that are all ones have too many."""
    owners: dict[Any, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
    for side, modules in enumerate((old, new)):
        for name, marks in modules.items():
            for mark in marks:
                owners[mark][side].append(name)
    found: dict[str, str] = {}
    for olds, news in owners.values():
        if len(olds) == len(news) <= 2:
            found.update(zip(news, olds))
    return found


def _holder(names: list[str]) -> str:
    shared = []
    for parts in zip(*(name.split(".") for name in names)):
        if len(set(parts)) > 1:
            break
        shared.append(parts[0])
    return ".".join(shared)
