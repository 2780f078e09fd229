"""Half precision as a GPU has it: every kernel exists, and autocast reconciles dtypes."""

from __future__ import annotations

import re
import sys
import threading
import traceback
from typing import Any, Callable, Mapping, Sequence

import torch

from ..patching import Function, around
from . import faults
from .marks import tensors_in

_NARROW = (torch.float16, torch.bfloat16)
_NO_KERNEL = re.compile(
    r"not (implemented|supported|support).{0,40}(Half|BFloat16)|mixed dtype \(CPU\)"
    # oneDNN, on a processor without the instructions.
    r"|could not create a primitive|path needs the cpu support"
)
_DISAGREE = re.compile(r"dtype|scalar type|type \(.*\) should be the same")
_STEERS_AUTOCAST = frozenset({"is_autocast_enabled", "set_autocast_enabled", "maybe_autocast"})
_UNSAFE_TO_AUTOCAST = (
    "torch.nn.functional.binary_cross_entropy and torch.nn.BCELoss are unsafe to autocast. "
    "Drop the sigmoid, and use binary_cross_entropy_with_logits or BCEWithLogitsLoss."
)


class _AutocastState(threading.local):
    def __init__(self) -> None:
        # The device of each open autocast, and whether it is enabled.
        self.autocasts: list[tuple[str, bool]] = []


_state = _AutocastState()


def install() -> None:
    """torch turns CUDA's autocast off on this machine, so remember where the script wanted it."""
    autocast = torch.autocast

    @around(autocast, "__init__")
    def init(original: Function, self: Any, device_type: str, *args: Any, **kwargs: Any) -> None:
        enabled = args[1] if len(args) > 1 else kwargs.get("enabled", True)
        self._ckptcheck_wanted = (device_type, bool(enabled))
        original(self, device_type, *args, **kwargs)

    @around(autocast, "__enter__")
    def enter(original: Function, self: Any) -> Any:
        _state.autocasts.append(getattr(self, "_ckptcheck_wanted", ("", False)))
        return original(self)

    # Recurrent layers compare dtypes themselves, unless this says yes.
    around(torch._C, "_is_any_autocast_enabled")(lambda original: _is_wanted() or original())

    @around(autocast, "__exit__")
    def leave(original: Function, self: Any, *details: Any) -> Any:
        del _state.autocasts[-1:]
        return original(self, *details)


def _is_wanted() -> bool:
    return bool(_state.autocasts) and _state.autocasts[-1][1]


def refuse_under_autocast() -> None:
    """For `binary_cross_entropy`, which autocast_mode.cpp bans."""
    on_gpu = [enabled for device, enabled in _state.autocasts if device == "cuda"]
    if on_gpu[-1:] != [True]:
        return
    # Code that asks first, as `custom_fwd` does, was told that autocast is off, and so did not turn it off.
    names = (name for frame, _ in traceback.walk_stack(sys._getframe()) for name in frame.f_code.co_names)
    if _STEERS_AUTOCAST.isdisjoint(names):
        raise faults.named(RuntimeError(_UNSAFE_TO_AUTOCAST), "binary_cross_entropy", "autocast")


def call(func: Callable[..., Any], name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """Call an operation on fake CUDA tensors, in float32 where the CPU has no other way."""
    try:
        return func(*args, **kwargs)
    except RuntimeError as error:
        narrow = [one.dtype for one in tensors_in((args, kwargs)) if one.dtype in _NARROW]
        reconciled = _is_wanted() and _DISAGREE.search(str(error))
        if not narrow or not (reconciled or _NO_KERNEL.search(str(error))):
            raise
    result = func(*_cast(args, _NARROW, torch.float32), **_cast(kwargs, _NARROW, torch.float32))
    if name.endswith("_") and not name.endswith("__") and isinstance(args[0], torch.Tensor):
        return args[0].copy_(result)
    return result if reconciled else _cast(result, (torch.float32,), narrow[0])


def _cast(value: Any, old: tuple[Any, ...], new: Any) -> Any:
    if isinstance(value, torch.Tensor):
        return value.to(new) if value.dtype in old else value
    if isinstance(value, (list, tuple)):
        return type(value)([_cast(item, old, new) for item in value])
    if isinstance(value, dict):
        return {key: _cast(item, old, new) for key, item in value.items()}
    return value
