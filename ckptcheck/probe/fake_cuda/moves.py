"""Operations that name a device, or ask for one: done on the CPU, and answered as CUDA would."""

from __future__ import annotations

import sys
from typing import Any, Callable, Dict, Sequence

import torch

from ..patching import Function
from . import marks, refusals
from .marks import CPU, CUDA, UNKNOWN, mark, place, share_storage, tensors_in
from .mixing import Mismatch

Keywords = Dict[str, Any]

REAL = torch.device("cpu")
GPU = torch.device("cuda", 0)
# What a tensor of unknown place answers. Whatever is put on this very object is unknown too.
PERHAPS_GPU = torch.device("cuda", 0)
_default_type_is_cuda = False


def destination(device: Any) -> str | None:
    """The place that a device argument names. None for no argument, or a device such as `meta`."""
    if device is PERHAPS_GPU:
        return UNKNOWN
    if isinstance(device, int) and not isinstance(device, bool):
        return CUDA
    kind = device.partition(":")[0] if isinstance(device, str) else getattr(device, "type", None)
    return kind if kind in (CPU, CUDA) else None


def set_default_type(on_cuda: bool) -> None:
    global _default_type_is_cuda
    _default_type_is_cuda = on_cuda
    # `torch.Tensor(3)` follows the default type and `torch.from_numpy` does not; the mode sees neither.
    marks.unseen = UNKNOWN if on_cuda else CPU


def default_is_cuda() -> bool:
    """Whether `set_default_device`, `with torch.device(...)` or the default tensor type chose CUDA."""
    device = getattr(sys.modules.get("torch.utils._device"), "CURRENT_DEVICE", None)
    return _default_type_is_cuda if device is None else destination(device) == CUDA


def arrive(result: Any, source: Any, where: str) -> Any:
    """Put `result` in a place. A move copies, so that the source keeps its own mark."""
    if where == CUDA:
        refusals.use_cuda()
    if not isinstance(result, torch.Tensor):
        for tensor in tensors_in(result):
            mark(tensor, where)
        return result
    if isinstance(source, torch.Tensor) and share_storage(result, source):
        if place(source) == where:
            return result
        with torch._C.DisableTorchFunction():
            result = result.clone()
    mark(result, where)
    return result


def seems_cuda(tensor: Any) -> bool:
    where = place(tensor)
    return where == CUDA or (where == UNKNOWN and refusals.cuda_is_used() and not tensor.is_meta)


def attribute(getter: Any, tensor: Any) -> Any:
    value = getter(tensor)
    descriptor = getter.__self__
    name = getattr(descriptor, "__name__", None) or getattr(getattr(descriptor, "fget", None), "__name__", "")
    if name in ("grad", "_grad") and value is not None:
        # Gradients are made below the mode.
        mark(value, place(tensor))
    elif name in ("device", "is_cuda", "is_cpu") and seems_cuda(tensor):
        if name == "device":
            return GPU if place(tensor) == CUDA else PERHAPS_GPU
        return name == "is_cuda"
    return value


def _to(func: Function, args: Sequence[Any], kwargs: Keywords) -> Any:
    tensor, *rest = args
    model = rest[0] if rest else kwargs.get("device", kwargs.get("other", kwargs.get("tensor")))
    if isinstance(model, torch.Tensor):
        result = func(*args, **kwargs)
        return result if result.is_meta else arrive(result, tensor, place(model))
    where = destination(model)
    if where is not None and rest:
        rest[0] = REAL
    elif where is not None:
        kwargs["device"] = REAL
    if where == CPU:
        refusals.notice_copy_to_cpu()
    result = func(tensor, *rest, **kwargs)
    return result if result.is_meta else arrive(result, tensor, where or place(tensor))


def _cuda(func: Function, args: Sequence[Any], kwargs: Keywords) -> Any:
    return arrive(args[0].cpu(), args[0], CUDA)


def _cpu(func: Function, args: Sequence[Any], kwargs: Keywords) -> Any:
    refusals.notice_copy_to_cpu()
    return arrive(func(*args, **kwargs), args[0], CPU)


def _tolist(func: Function, args: Sequence[Any], kwargs: Keywords) -> Any:
    refusals.notice_copy_to_cpu()
    return func(*args, **kwargs)


def _pin(func: Function, args: Sequence[Any], kwargs: Keywords) -> Any:
    refusals.require_pinnable(args[0])
    return args[0]


def _type(func: Function, args: Sequence[Any], kwargs: Keywords) -> Any:
    tensor = args[0]
    wanted = args[1] if len(args) > 1 else kwargs.get("dtype")
    if wanted is None:
        name = func(tensor)
        return name.replace("torch.", "torch.cuda.") if seems_cuda(tensor) else name
    if isinstance(wanted, torch.dtype):
        return arrive(func(*args, **kwargs), tensor, place(tensor))
    if isinstance(wanted, str):
        on_cuda, wanted = ".cuda." in wanted, wanted.replace(".cuda.", ".")
    else:
        on_cuda, wanted = hasattr(wanted, "on_cpu"), getattr(wanted, "on_cpu", wanted)
    return arrive(func(tensor, wanted), tensor, CUDA if on_cuda else CPU)


def _numpy(func: Function, args: Sequence[Any], kwargs: Keywords) -> Any:
    if place(args[0]) == CUDA and not kwargs.get("force"):
        refusals.refuse("numpy", Mismatch("numpy", None, args[0]))
    return func(*args, **kwargs)


def _device(func: Function, args: Sequence[Any], kwargs: Keywords) -> Any:
    """`torch.device(0)` and `Module.to(0)` ask the machine which accelerator a bare number means."""
    if args and type(args[0]) is int:
        args = (f"cuda:{args[0]}", *args[1:])
    if type(kwargs.get("device")) is int:
        kwargs["device"] = f"cuda:{kwargs['device']}"
    return func(*args, **kwargs)


def _register_hook(func: Function, args: Sequence[Any], kwargs: Keywords) -> Any:
    hook, where = args[1] if len(args) > 1 else kwargs["hook"], place(args[0])

    def marking(gradient: Any) -> Any:
        if gradient is not None:
            mark(gradient, where)
        return hook(gradient)

    return func(args[0], marking)


def _grad(func: Function, args: Sequence[Any], kwargs: Keywords) -> Any:
    gradients = func(*args, **kwargs)
    for gradient, tensor in zip(gradients, tensors_in(args[1] if len(args) > 1 else kwargs["inputs"])):
        if isinstance(gradient, torch.Tensor):
            mark(gradient, place(tensor))
    return gradients


def _pad_packed(func: Function, args: Sequence[Any], kwargs: Keywords) -> Any:
    """Packing and unpacking give data, which stays where it was, and lengths, which are on the CPU."""
    if func.__name__ == "_pack_padded_sequence" and place(args[1]) == CUDA:
        refusals.refuse("pack_padded_sequence", Mismatch("lengths", None, args[1]))
    data, lengths = func(*args, **kwargs)
    mark(data, place(args[0]))
    mark(lengths, CPU)
    return data, lengths


HANDLERS: dict[str, Callable[[Function, Sequence[Any], Keywords], Any]] = {
    "to": _to,
    "type_as": _to,
    "cuda": _cuda,
    "cpu": _cpu,
    "tolist": _tolist,
    "type": _type,
    "numpy": _numpy,
    "__array__": _numpy,
    "device": _device,
    "_parse_to": _device,
    "register_hook": _register_hook,
    "grad": _grad,
    "_pack_padded_sequence": _pad_packed,
    "_pad_packed_sequence": _pad_packed,
    "get_device": lambda func, args, kwargs: 0 if seems_cuda(args[0]) else func(*args, **kwargs),
    "pin_memory": _pin,
    "record_stream": lambda func, args, kwargs: None,
}
