"""What a GPU asks of an optimizer's state, and a loss scaler of its gradients."""

from __future__ import annotations

from typing import Any

import torch

from ..patching import Function, around
from . import faults, marks, refusals
from .marks import CPU, CUDA
from .mixing import Mismatch
from .session import emit

_Scaler = getattr(torch.amp, "GradScaler", torch.cuda.amp.GradScaler)
_UNSCALE_GRADIENTS = _Scaler._unscale_grads_


def install() -> None:
    """torch turns the scaler off on this machine, so remember whether the script wanted it."""
    # The place of `enabled` among the arguments. Later versions take the device first.
    place = 4 if _Scaler is torch.cuda.amp.GradScaler else 5

    @around(_Scaler, "__init__")
    def init(original: Function, scaler: Any, *args: Any, **kwargs: Any) -> None:
        original(scaler, *args, **kwargs)
        scaler._ckptcheck_wanted = bool(args[place] if args[place:] else kwargs.get("enabled", True))

    around(torch.optim.Optimizer, "load_state_dict")(_load_state)

    @around(_Scaler, "unscale_")
    def unscale(original: Function, scaler: Any, optimizer: Any) -> Any:
        _require_wide_gradients(scaler, optimizer)
        return original(scaler, optimizer)

    @around(_Scaler, "step")
    def step(original: Function, scaler: Any, optimizer: Any, *args: Any, **kwargs: Any) -> Any:
        # A fused optimizer unscales for itself, and so may a subclass.
        if not getattr(optimizer, "_step_supports_amp_scaling", False) and _is_stock(scaler, "unscale_"):
            _require_wide_gradients(scaler, optimizer)
        return original(scaler, optimizer, *args, **kwargs)


def require_counters_on_gpu(optimizer: Any) -> None:
    """In adam.py, the capturable and the fused form both count their steps on the GPU."""
    if type(optimizer) not in (torch.optim.Adam, torch.optim.AdamW):
        return
    for group in optimizer.param_groups:
        # A group that a later torch saved may hold an option that this one never reads.
        form = next(
            (one for one in ("capturable", "fused") if one in optimizer.defaults and group.get(one)), ""
        )
        for parameter in group["params"] if form else ():
            counter = optimizer.state.get(parameter, {}).get("step")
            if not isinstance(counter, torch.Tensor) or parameter.grad is None:
                continue
            with marks.unwatched():
                if (marks.place(counter), marks.place(parameter)) == (CPU, CUDA):
                    operation = f"the step of {type(optimizer).__name__}({form}=True)"
                    refusals.refuse(operation, Mismatch("counter", counter, parameter))


def _load_state(original: Function, optimizer: Any, state_dict: Any) -> Any:
    try:
        return original(optimizer, state_dict)
    except ValueError:
        sides = (state_dict["param_groups"], optimizer.param_groups)
        saved, new = ([len(group["params"]) for group in groups] for groups in sides)
        emit("groups", saved=saved, new=new)
        raise


def _is_stock(scaler: Any, method: str) -> bool:
    return getattr(getattr(scaler, method), "__func__", None) is getattr(_Scaler, method)


def _require_wide_gradients(scaler: Any, optimizer: Any) -> None:
    # Code that trains in float16 on purpose replaces this method.
    is_replaced = getattr(scaler._unscale_grads_, "__func__", None) is not _UNSCALE_GRADIENTS
    if is_replaced or not getattr(scaler, "_ckptcheck_wanted", False):
        return
    with marks.unwatched():
        for parameter in (one for group in optimizer.param_groups for one in group["params"]):
            is_half = parameter.grad is not None and parameter.grad.dtype == torch.float16
            if is_half and marks.place(parameter) == CUDA:
                error = ValueError("Attempting to unscale FP16 gradients. Keep trained weights in float32.")
                raise faults.named(error, "GradScaler", "scaler")
