"""Build a model without memory for its weights, and without the GPU that its code asks for."""

from __future__ import annotations

import functools
from contextlib import contextmanager, nullcontext
from typing import Any, Callable, Iterator

import torch

# A larger blank tensor is about to become a parameter.
MAX_ALLOCATED_ELEMENTS = 1 << 24

_HAS_MODES = hasattr(torch.device, "__enter__")
_FACTORIES = (
    *("empty", "zeros", "ones", "full", "rand", "randn", "randint", "randperm", "arange", "linspace", "eye"),
    *("tensor", "as_tensor", "empty_like", "zeros_like", "ones_like", "full_like", "rand_like", "randn_like"),
)


def build(make: Callable[[], Any]) -> Any:
    """On the meta device; or with only the parameters there, for code that reads values; or on the CPU."""
    try:
        return build_without_weights(make)
    except Exception as error:
        if not _may_need_values(error):
            raise
    return make()


def build_without_weights(make: Callable[[], Any]) -> Any:
    if _HAS_MODES:
        try:
            with _all_on_meta():
                return make()
        except Exception as error:
            if not _may_need_values(error):
                raise
    with _parameters_on_meta():
        return make()


def for_experiments() -> Callable[[Callable[[], Any]], Any]:
    """For a process that only builds from now on. On the meta device, filling would import the compiler."""
    for name in dir(torch.nn.init):
        if name.endswith("_") and not name.startswith("_"):
            setattr(torch.nn.init, name, lambda tensor, *_, **__: tensor)
    return build_without_weights


def _may_need_values(error: Exception) -> bool:
    return isinstance(error, (RuntimeError, AssertionError)) or "meta" in str(error).lower()


@contextmanager
def _all_on_meta() -> Iterator[None]:
    with torch.device("meta"), _ignoring_gpus():
        yield


@contextmanager
def _parameters_on_meta() -> Iterator[None]:
    register, allocate = torch.nn.Module.register_parameter, torch.empty

    def blank(*size: Any, **options: Any) -> Any:
        tensor = allocate(*size, **{**options, "device": "meta"})
        return tensor if tensor.numel() > MAX_ALLOCATED_ELEMENTS else allocate(*size, **options)

    def on_meta(module: Any, name: str, parameter: Any) -> None:
        if type(parameter) is torch.nn.Parameter and parameter.device.type != "meta":
            # Remembered, so that a parameter given to two modules stays one.
            if not hasattr(parameter, "on_meta"):
                empty = torch.empty(parameter.shape, dtype=parameter.dtype, device="meta")
                parameter.on_meta = torch.nn.Parameter(empty, parameter.requires_grad)
            parameter = parameter.on_meta
        register(module, name, parameter)

    torch.nn.Module.register_parameter, torch.empty = on_meta, blank
    try:
        yield
    finally:
        torch.nn.Module.register_parameter, torch.empty = register, allocate


def without_devices() -> Any:
    """Makes every move to a device do nothing. Returns the context in which new tensors ignore theirs too."""
    for kind in (torch.Tensor, torch.nn.Module):
        kind.to = _only_casting(kind.to)
    # Each gets a function of its own: torch's compiler keeps tables of them.
    for name in ("cuda", "cpu", "pin_memory"):
        setattr(torch.Tensor, name, lambda tensor, *_, **__: tensor)
    for name in ("set_device", "synchronize"):
        setattr(torch.cuda, name, lambda *_, **__: None)
    torch.cuda.current_device = lambda: 0
    for name in ("FloatTensor", "HalfTensor", "LongTensor", "IntTensor", "ByteTensor", "BoolTensor"):
        setattr(torch.cuda, name, getattr(torch, name))
    if not _HAS_MODES:
        for name in _FACTORIES:
            setattr(torch, name, functools.partial(_call_here, getattr(torch, name)))
        return nullcontext()
    return _ignoring_gpus()


def _only_casting(move: Any) -> Any:
    def to(holder: Any, *arguments: Any, **options: Any) -> Any:
        given = (getattr(each, "dtype", each) for each in (*arguments, *options.values()))
        dtype = next((each for each in given if isinstance(each, torch.dtype)), None)
        return holder if dtype is None else move(holder, dtype)

    return to


def _ignoring_gpus() -> Any:
    class Here(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
        def __torch_function__(self, function: Any, _: Any, arguments: Any = (), options: Any = None) -> Any:
            return _call_here(function, *arguments, **(options or {}))

    return Here()


def _call_here(function: Any, /, *arguments: Any, **options: Any) -> Any:
    if str(options.get("device")) not in ("None", "cpu", "meta"):
        del options["device"]
    return function(*arguments, **options)
