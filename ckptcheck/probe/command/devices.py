"""One GPU that holds nothing: parameters are on the meta device, and all else stays on the CPU."""

from __future__ import annotations

from typing import Any, Sequence

import torch

from ..describe import Refused
from ..fake_cuda import machine, moves, stack
from ..patching import Function, after_import, around, enter_in_every_thread
from . import models, progress
from .asked import question

# Larger constants and buffers of a model are not worth their memory.
MAX_KEPT_ELEMENTS = 1 << 16
MAX_ALLOCATED_ELEMENTS = 1 << 20

_FACTORIES = frozenset(("empty", "zeros", "ones", "full", "rand", "randn"))
# These only fill a tensor. On the meta device some would import torch's compiler first.
_FILLS = frozenset(
    """normal_ uniform_ trunc_normal_ kaiming_uniform_ kaiming_normal_ constant_ zero_ fill_ copy_ erfinv_
    mul_ div_ add_ sub_ clamp_""".split()  # noqa: SIM905
)
_READS = frozenset("item tolist numpy __array__ __bool__ __int__ __float__ __index__".split())  # noqa: SIM905


def install() -> None:
    machine.install()
    _compile_nothing()
    _create_parameters_on_meta()
    enter_in_every_thread(_entered)
    after_import("torch.utils._device", _default_to_the_cpu)
    for wrapper in (torch.nn.DataParallel, torch.nn.parallel.DistributedDataParallel):
        around(wrapper, "__init__")(_only_wrap)
        wrapper.forward = lambda self, *args, **kwargs: self.module(*args, **kwargs)
    if torch.distributed.is_available():
        torch.distributed.is_nccl_available = lambda: True
        around(torch.distributed, "init_process_group")(_one_rank)
        around(torch.distributed, "new_group")(lambda *args, **kwargs: torch.distributed.group.WORLD)
        for name in ("barrier", "broadcast", "all_reduce", "destroy_process_group"):
            around(torch.distributed, name)(lambda *args, **kwargs: None)


def _compile_nothing() -> None:
    """As with PYTORCH_JIT=0, under which a file of TorchScript could not be loaded."""
    torch.jit._state.disable()
    torch.jit.ScriptModule = type("ScriptModule", (torch.nn.Module,), {})


def _entered() -> Any:
    return _Weightless() if hasattr(_Weightless, "__enter__") else _Weightless.push()


def _create_parameters_on_meta() -> None:
    create, register = torch.nn.Parameter.__new__, torch.nn.Module.register_buffer

    def parameter(cls: type, data: Any = None, requires_grad: bool = True) -> Any:
        models.built.last_guess_before_parameter = models.built.last_guess
        if data is None or data.is_meta:
            return create(cls, data, requires_grad)
        if question["most_real_elements"]:
            models.built.real_elements += data.numel()
            if models.built.real_elements > question["most_real_elements"]:
                raise Refused("its code needs the values of its weights, and they are too many to be built")
        elif data.numel() > (1 if requires_grad else MAX_KEPT_ELEMENTS):
            data = _blank(data)
        return create(cls, data, requires_grad)

    def buffer(module: Any, name: str, tensor: Any, persistent: bool = True) -> None:
        is_large = torch.is_tensor(tensor) and not torch.nn.parameter.is_lazy(tensor)
        is_large = is_large and tensor.numel() > MAX_KEPT_ELEMENTS and not question["most_real_elements"]
        register(module, name, _blank(tensor) if is_large else tensor, persistent)

    torch.nn.Parameter.__new__ = staticmethod(parameter)
    torch.nn.Module.register_buffer = buffer


def _blank(tensor: Any) -> Any:
    return torch.empty(tensor.shape, dtype=tensor.dtype, device="meta")


def _default_to_the_cpu(module: Any) -> None:
    @around(module.DeviceContext, "__init__")
    def init(original: Function, context: Any, device: Any) -> None:
        original(context, "cpu" if moves.destination(device) else device)


def _only_wrap(original: Function, wrapper: Any, module: Any, *args: Any, **kwargs: Any) -> None:
    torch.nn.Module.__init__(wrapper)
    wrapper.module, wrapper.device_ids = module, [0]


def _one_rank(original: Function, *args: Any, **kwargs: Any) -> None:
    """It has nobody to meet, so it needs neither the script's address nor its port."""
    original("gloo", store=torch.distributed.HashStore(), rank=0, world_size=1)


class _Weightless(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    def __torch_function__(self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        name, keywords = getattr(func, "__name__", ""), dict(kwargs or {})
        if name == "__get__":
            return func(*args)
        if name in ("cuda", "cpu", "pin_memory"):
            return args[0]
        if name in ("to", "type", "type_as"):
            return _only_cast(func, args, keywords)
        if name in ("device", "_parse_to"):
            return moves.HANDLERS[name](func, args, keywords)
        if name == "backward":
            progress.at_backward()
        first = args[0] if args else keywords.get("tensor")
        is_blank = isinstance(first, torch.Tensor) and first.is_meta
        if is_blank and name in _FILLS:
            return first
        keywords.pop("pin_memory", None)
        if moves.destination(keywords.get("device")):
            keywords["device"] = "meta" if is_blank and name.endswith("_like") else "cpu"
        if name in _FACTORIES and _is_for_a_weight(args, keywords):
            keywords["device"] = "meta"
        try:
            return func(*args, **keywords)
        except (RuntimeError, TypeError):
            if not any(tensor.is_meta for tensor in _tensors((args, keywords))):
                raise
        return _without_values(func, name, args, keywords)


def _only_cast(func: Function, args: Sequence[Any], keywords: dict[str, Any]) -> Any:
    tensor, *rest = args
    if not (rest or keywords):
        return func(tensor)
    for given in (*rest, *keywords.values()):
        if isinstance(given, str) and given.endswith("Tensor"):
            given = getattr(torch, given.rpartition(".")[2])
        dtype = getattr(given, "dtype", given)
        if isinstance(dtype, torch.dtype):
            return tensor.to(dtype)
    return tensor.clone() if keywords.get("copy") else tensor


def _is_for_a_weight(args: Sequence[Any], keywords: dict[str, Any]) -> bool:
    size = keywords.get("size") or (args[0] if args and isinstance(args[0], (tuple, list)) else args)
    elements = 1
    for length in size:
        elements *= length if isinstance(length, int) else 1
    is_large = elements > MAX_ALLOCATED_ELEMENTS and not question["most_real_elements"]
    return is_large and models.is_constructing()


def _without_values(func: Function, name: str, args: Sequence[Any], keywords: dict[str, Any]) -> Any:
    """For an operation that mixes devices, or that reads values. Zeros stand in for those, which is noted."""
    if name not in _READS:
        try:
            return func(*_mapped(args, _to_meta), **_mapped(keywords, _to_meta))
        except (RuntimeError, TypeError):
            if any(each.is_meta and each.numel() > 64 * MAX_ALLOCATED_ELEMENTS for each in _tensors(args)):
                raise
    site = stack.here()
    models.built.last_guess = f"{site.get('path')}:{site.get('line')}"
    return func(*_mapped(args, _to_zeros), **_mapped(keywords, _to_zeros))


def _to_meta(tensor: Any) -> Any:
    return tensor if tensor.is_meta else _blank(tensor)


def _to_zeros(tensor: Any) -> Any:
    return torch.zeros(tensor.shape, dtype=tensor.dtype, device="cpu") if tensor.is_meta else tensor


def _tensors(value: Any) -> list[Any]:
    found: list[Any] = []
    _mapped(value, found.append)
    return found


def _mapped(value: Any, change: Function) -> Any:
    if isinstance(value, torch.Tensor):
        return change(value)
    if type(value) in (list, tuple):
        return type(value)(_mapped(item, change) for item in value)
    if type(value) is dict:
        return {key: _mapped(item, change) for key, item in value.items()}
    return value
