"""Refuse what CUDA would, with the exception that it would raise."""

from __future__ import annotations

import os
import sys
import threading
import traceback
from typing import Any, NoReturn

from . import faults, marks, stack
from .mixing import Mismatch
from .session import emit_once

_MIXED = "Expected all tensors to be on the same device, but found at least two devices, cuda:0 and cpu!"
_MESSAGES = {
    "index": "indices should be either on cpu or on the same device as the indexed tensor (cpu)",
    "lengths": "'lengths' argument should be a 1D CPU int64 tensor, but got 1D cuda:0 Long tensor",
    "numpy": "can't convert cuda:0 device type tensor to numpy. "
    "Use Tensor.cpu() to copy the tensor to host memory first.",
    "pin": "cannot pin 'torch.cuda.FloatTensor' only dense CPU tensors can be pinned",
    "fork": "Cannot re-initialize CUDA in forked subprocess. "
    "To use CUDA with multiprocessing, you must use the 'spawn' start method",
}

_is_used = False
# Whether this process is a fork of one that had used the GPU.
is_forked = False
# The code that was last refused by numpy, its site, and the exception that it was given.
_kept_from_numpy: tuple[Any, dict[str, Any], TypeError] | None = None
# Whether it has yet to be seen if that exception got out of numpy, and the thread that it was raised in.
is_numpy_undecided = False
_numpy_thread = 0


def refuse(operation: str, mismatch: Mismatch) -> NoReturn:
    global _kept_from_numpy, is_numpy_undecided, _numpy_thread
    cause, on_cpu, on_cuda = mismatch
    faults.record(
        "device", operation=operation, cause=cause, cpu=_described(on_cpu), cuda=_described(on_cuda)
    )
    if cause == "numpy":
        _kept_from_numpy = (stack.asking_code(), stack.here(), TypeError(_MESSAGES[cause]))
        is_numpy_undecided, _numpy_thread = True, threading.get_ident()
        raise _kept_from_numpy[2]
    raise RuntimeError(_MESSAGES.get(cause, _MIXED))


def notice_what_numpy_did() -> None:
    """Before 1.20, numpy drops the exception for a 0-dim tensor in a list, and reads it as a number."""
    global _kept_from_numpy, is_numpy_undecided
    if threading.get_ident() != _numpy_thread:
        return
    is_numpy_undecided = False
    if _kept_from_numpy is not None:
        _, site, error = _kept_from_numpy
        if sys.exc_info()[1] is not error and _owners_reached(error) <= {"plumbing"}:
            _kept_from_numpy = None
            faults.forgive("device", site)


def _owners_reached(error: BaseException) -> set[str]:
    return {stack.owner(frame.f_code.co_filename) for frame, _ in traceback.walk_tb(error.__traceback__)}


def notice_copy_to_cpu() -> None:
    """Trying numpy first, and `.cpu()` or `.tolist()` when that fails, is a way of asking and no fault.

    A script must do so as it handles the exception. A library that kept the exception to itself may wait.
    """
    global _kept_from_numpy
    if _kept_from_numpy is not None:
        (code, site, error), _kept_from_numpy = _kept_from_numpy, None
        owners = _owners_reached(error)
        asking = stack.asking_code()
        in_library = "user" not in owners and asking is not None and stack.owner(asking.co_filename) != "user"
        if (asking is code and isinstance(sys.exc_info()[1], TypeError)) or (
            in_library and sys.exc_info()[1] is None
        ):
            faults.forgive("device", site)


def require_pinnable(batch: Any) -> None:
    for tensor in marks.tensors_in(batch):
        if marks.place(tensor) == marks.CUDA:
            refuse("pin_memory", Mismatch("pin", None, tensor))


def use_cuda() -> None:
    global _is_used
    if is_forked:
        refuse("fork", Mismatch("fork", None, None))
    if not _is_used:
        _is_used = True
        os.register_at_fork(after_in_child=_notice_fork)
        emit_once("cuda")


def _notice_fork() -> None:
    global is_forked
    is_forked = True


def cuda_is_used() -> bool:
    return _is_used


def _described(tensor: Any) -> dict[str, Any] | None:
    if tensor is None:
        return None
    return {"shape": list(tensor.shape), "dtype": str(tensor.dtype).rpartition(".")[2]}
