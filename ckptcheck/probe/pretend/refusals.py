"""Refuse what CUDA would, with the exception that it would raise."""

from __future__ import annotations

import os
import sys
from typing import Any, NoReturn

from . import faults, stack
from .mixing import Mismatch
from .session import emit_once

_MIXED = "Expected all tensors to be on the same device, but found at least two devices, cuda:0 and cpu!"
_MESSAGES = {
    "index": "indices should be either on cpu or on the same device as the indexed tensor (cpu)",
    "lengths": "'lengths' argument should be a 1D CPU int64 tensor, but got 1D cuda:0 Long tensor",
    "numpy": "can't convert cuda:0 device type tensor to numpy. "
    "Use Tensor.cpu() to copy the tensor to host memory first.",
    "fork": "Cannot re-initialize CUDA in forked subprocess. "
    "To use CUDA with multiprocessing, you must use the 'spawn' start method",
}

# The process that first used the GPU, and the code that was last refused by numpy.
_cuda_process: int | None = None
_kept_from_numpy: tuple[Any, dict[str, Any]] | None = None


def refuse(operation: str, mismatch: Mismatch) -> NoReturn:
    global _kept_from_numpy
    cause, on_cpu, on_cuda = mismatch
    faults.record(
        "device", operation=operation, cause=cause, cpu=_described(on_cpu), cuda=_described(on_cuda)
    )
    if cause == "numpy":
        _kept_from_numpy = (stack.asking_code(), stack.here())
        raise TypeError(_MESSAGES[cause])
    raise RuntimeError(_MESSAGES.get(cause, _MIXED))


def notice_copy_to_cpu() -> None:
    """`try: x.numpy()` with `except TypeError: x.cpu().numpy()` is a way of asking, not a fault."""
    global _kept_from_numpy
    if _kept_from_numpy is not None:
        (code, site), _kept_from_numpy = _kept_from_numpy, None
        if isinstance(sys.exc_info()[1], TypeError) and stack.asking_code() is code:
            faults.forgive("device", site)


def use_cuda() -> None:
    global _cuda_process
    if _cuda_process is None:
        _cuda_process = os.getpid()
        emit_once("cuda")
    elif _cuda_process != os.getpid():
        refuse("fork", Mismatch("fork", None, None))


def cuda_is_used() -> bool:
    return _cuda_process is not None


def _described(tensor: Any) -> dict[str, Any] | None:
    if tensor is None:
        return None
    return {"shape": list(tensor.shape), "dtype": str(tensor.dtype).rpartition(".")[2]}
