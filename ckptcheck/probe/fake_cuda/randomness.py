"""A generator draws only on its own device, as `check_generator` in Generator.h has it."""

from __future__ import annotations

from typing import Any

import torch

from ..patching import Function, around
from . import faults, marks, moves
from .marks import CPU, CUDA, UNKNOWN

_REAL = torch.Generator
_KINDS = {
    CPU: _REAL,
    CUDA: type("Generator", (_REAL,), {"device": moves.GPU}),
    UNKNOWN: type("Generator", (_REAL,), {"device": moves.PERHAPS_GPU}),
}
_PLACES = {kind: where for where, kind in _KINDS.items()}


def install() -> None:
    class AnyGenerator(type(_REAL)):  # type: ignore[misc]
        def __call__(cls, device: Any = "cpu") -> Any:
            return _KINDS[moves.destination(device) or CPU]("cpu")

        def __instancecheck__(cls, value: Any) -> bool:
            return isinstance(value, _REAL)

    torch.Generator = AnyGenerator("Generator", (_REAL,), {"__module__": _REAL.__module__})
    torch.cuda.default_generators = (_KINDS[CUDA]("cpu"),)
    for kind in (_KINDS[CUDA], _KINDS[UNKNOWN]):
        kind.clone_state = kind.__copy__ = kind.__deepcopy__ = _copy
    for module in (torch, torch.random, torch.cuda, torch.cuda.random):
        around(module, "set_rng_state")(_set_state)
    for module in (torch.cuda, torch.cuda.random):
        around(module, "set_rng_state_all")(_set_state)


def require_same_device(generator: Any, drawn: Any) -> None:
    own = _PLACES.get(type(generator), UNKNOWN)
    if isinstance(drawn, torch.Tensor) and drawn.numel() and not drawn.is_meta:
        wanted = marks.place(drawn)
        if {own, wanted} == {CPU, CUDA}:
            error = RuntimeError(f"Expected a '{wanted}' device type for generator but found '{own}'")
            raise faults.named(error, "generator", f"{own} generator")


def _copy(generator: Any, memo: Any = None) -> Any:
    """torch's own copy would be a plain generator of the CPU."""
    return type(generator)("cpu").set_state(generator.get_state())


def _set_state(original: Function, *args: Any, **kwargs: Any) -> Any:
    """The state of any generator is a CPU tensor, which `map_location="cuda"` moves with the rest."""
    with marks.unwatched():
        is_on_gpu = any(marks.place(state) == CUDA for state in marks.tensors_in((args, kwargs)))
    if is_on_gpu:
        error = TypeError("RNG state must be a torch.ByteTensor (it is on cuda:0; pass state.cpu())")
        raise faults.named(error, "set_rng_state", "random state")
    return original(*args, **kwargs)
