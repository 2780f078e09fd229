"""The torch function mode through which every operation of the script passes."""

from __future__ import annotations

import ctypes
from typing import Any, Sequence

import torch

from ..patching import Function, after_import, around, enter_in_every_thread
from . import marks, mixing, moves, precision, randomness, refusals
from .marks import CPU, CUDA, UNKNOWN

# These neither make a tensor nor depend on a device.
_UNCONCERNED = frozenset(
    """size dim numel stride item backward is_contiguous is_floating_point is_complex requires_grad_
    data_ptr element_size storage untyped_storage _set_grad_enabled __len__ __hash__ __bool__ __int__
    __float__ __index__ __format__ __repr__""".split()  # noqa: SIM905
)


class _FakeCuda(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    def __torch_function__(self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        name = getattr(func, "__name__", "")
        if refusals.is_numpy_undecided:
            refusals.notice_what_numpy_did()
        if name == "__get__":
            return moves.attribute(func, args[0])
        if name in _UNCONCERNED:
            return func(*args, **(kwargs or {}))
        keywords = dict(kwargs) if kwargs else {}
        handler = moves.HANDLERS.get(name)
        if handler is not None:
            return handler(func, args, keywords)
        # torch.ops.aten.add.Tensor is called `add.Tensor`.
        result = _operate(func, name.partition(".")[0], args, keywords)
        if keywords.get("generator") is not None:
            randomness.require_same_device(keywords["generator"], result)
        return result


def entered() -> Any:
    return _FakeCuda() if hasattr(_FakeCuda, "__enter__") else _FakeCuda.push()


def install() -> None:
    if torch.__version__.startswith("1.12"):
        _reroute_indexing()
    enter_in_every_thread(entered)
    for scripted in (torch._C.ScriptFunction, torch._C.ScriptMethod):
        around(scripted, "__call__")(_call_script)
    for registrar in ("register_backward_hook", "register_full_backward_hook"):
        around(torch.nn.Module, registrar)(_register_backward_hook)
    after_import("torch.utils.checkpoint", _ignore_devices_in_recomputation)


def _operate(func: Function, name: str, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    kwargs.pop("pin_memory", None)
    device = kwargs.get("device")
    where = moves.destination(device)
    if device is None and name in mixing.FACTORIES and moves.default_is_cuda():
        where = CUDA
    if where is not None:
        kwargs["device"] = moves.REAL
        return moves.arrive(func(*args, **kwargs), args[0] if args else None, where)
    verdict = mixing.judge(name, args, kwargs)
    if isinstance(verdict, mixing.Mismatch):
        refusals.refuse(name, verdict)
    if verdict == CUDA and name == "binary_cross_entropy":
        precision.refuse_under_autocast()
    if verdict == CUDA and refusals.is_forked:
        refusals.use_cuda()
    result = func(*args, **kwargs) if verdict == CPU else precision.call(func, name, args, kwargs)
    if device is None:
        marks.mark_new(result, verdict)
    return result


def _call_script(original: Function, *args: Any, **kwargs: Any) -> Any:
    with marks.unwatched():
        # Arguments are placed first, so that one which comes straight back keeps its place.
        for tensor in marks.tensors_in((args[1:], kwargs)):
            marks.place(tensor)
        result = original(*args, **kwargs)
        marks.mark_new(result, UNKNOWN)
    return result


def _register_backward_hook(original: Function, module: Any, hook: Function, **options: Any) -> Any:
    def marking(module: Any, *gradients: Any) -> Any:
        with marks.unwatched():
            marks.mark_new(gradients, UNKNOWN)
        return hook(module, *gradients)

    return original(module, marking, **options)


def _ignore_devices_in_recomputation(checkpoint: Any) -> None:
    """It compares devices seen from inside an operation with those seen from outside."""
    checks = getattr(checkpoint, "_allowed_determinism_checks_to_fns", {})
    checks["default"] = lambda tensor: {"shape": tensor.shape, "dtype": tensor.dtype}


def _reroute_indexing() -> None:
    """In torch 1.12, `tensor[index]` bypasses the mode."""

    def index(original: Function, *args: Any) -> Any:
        if torch._C._get_torch_function_mode() is None:
            return original(*args)
        with marks.unwatched():
            return _operate(original, original.__name__, args, {})

    around(torch.Tensor, "__getitem__")(index)
    around(torch.Tensor, "__setitem__")(index)
    # Defining it in Python made tensors sequences, which breaks `torch.LongTensor([tensor(1), ...])`.
    for kind in _family(torch.Tensor):
        _clear_sequence_item(kind)


def _family(kind: Any) -> list[type]:
    return [kind, *(member for child in kind.__subclasses__() for member in _family(child))]


def _clear_sequence_item(kind: type) -> None:
    # In CPython, tp_as_sequence is the 14th word of a type, and sq_item the 4th of what it points to.
    word = ctypes.sizeof(ctypes.c_void_p)
    methods = ctypes.c_void_p.from_address(id(kind) + 13 * word).value
    if methods:
        ctypes.c_void_p.from_address(methods + 3 * word).value = None
