"""Where each tensor would be. The mark is on the storage, so views, `.data` and parameters share it."""

from __future__ import annotations

import threading
from typing import Any, Iterator

import torch

CPU, CUDA = "cpu", "cuda"
# Made out of sight, by TorchScript or an extension. Never judged: a lost mark must not become an error.
UNKNOWN = "unknown"
# Entries of dead tensors lie between freed blocks, and keep the allocator from joining them.
_FIRST_SWEEP = 500

# Inside it, torch answers truthfully and nothing is tracked.
unwatched = getattr(torch.overrides, "_no_torch_function_mode", torch._C.DisableTorchFunction)

_storage = getattr(torch._C._TensorBase, "untyped_storage", None) or torch._C._TensorBase._storage
# vmap, grad and their kin wrap the tensor that has the storage.
_transforms = getattr(torch._C, "_functorch", None)
_PLAIN = (torch.Tensor, torch.nn.Parameter)
Storage = type(_storage(torch.empty(0)))
# By address. Each entry holds a weak reference, which keeps the address from being reused.
_places: dict[int, str] = {}
_sweep_at = _FIRST_SWEEP
_lock = threading.Lock()


class _MarkState(threading.local):
    backward_depth = 0


state = _MarkState()
# The place of a tensor that the mode did not see being made.
unseen = CPU


def place(tensor: Any) -> str:
    storage = storage_of(tensor)
    if storage is None:
        return UNKNOWN
    known = _places.get(storage._cdata)
    if known is None:
        out_of_sight = state.backward_depth or tensor.grad_fn is not None
        known = UNKNOWN if out_of_sight else unseen
        mark_storage(storage, known)
    return known


def mark(tensor: Any, where: str) -> None:
    storage = storage_of(tensor)
    if storage is not None:
        mark_storage(storage, where)


def mark_new(value: Any, where: str) -> None:
    """Mark the tensors in a result, but not those that are views of a marked one."""
    for tensor in tensors_in(value):
        storage = storage_of(tensor)
        if storage is not None and storage._cdata not in _places:
            mark_storage(storage, where)


def mark_storage(storage: Any, where: str) -> None:
    if storage._cdata not in _places:
        if len(_places) > _sweep_at:
            _sweep()
        storage._weak_ref()
    _places[storage._cdata] = where


def storage_place(storage: Any) -> str:
    return _places.get(storage._cdata, CPU)


def storage_of(tensor: Any) -> Any:
    try:
        if type(tensor) in _PLAIN:
            return _storage(tensor)
        with torch._C.DisableTorchFunction():
            return _storage(tensor)
    except RuntimeError:
        if _transforms is not None and _transforms.is_functorch_wrapped_tensor(tensor):
            return storage_of(_transforms.get_unwrapped(tensor))
        return storage_of(tensor._values()) if tensor.is_sparse else None


def share_storage(first: Any, second: Any) -> bool:
    one, other = storage_of(first), storage_of(second)
    return one is not None and other is not None and one._cdata == other._cdata


def tensors_in(value: Any) -> Iterator[Any]:
    if isinstance(value, torch.Tensor):
        yield value
    elif isinstance(value, (list, tuple)):
        for item in value:
            if not isinstance(item, (int, float)):
                yield from tensors_in(item)
    elif isinstance(value, dict):
        yield from tensors_in(list(value.values()))


def _sweep() -> None:
    global _sweep_at
    # Never waits: a forked worker may have inherited the lock from a thread that it does not have.
    if not _lock.acquire(blocking=False):
        return
    try:
        for address in list(_places):
            if Storage._expired(address):
                del _places[address]
                Storage._free_weak_ref(address)
        _sweep_at = max(_FIRST_SWEEP, 2 * len(_places))
    finally:
        _lock.release()
