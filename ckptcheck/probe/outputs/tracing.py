"""A sample of what each module gives as a model runs, and how far two such traces are apart."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Mapping
from contextlib import ExitStack, contextmanager
from typing import Any, Iterator, NamedTuple

import torch

from ..describe import Refused
from . import inputs
from .counterparts import counterparts, weight_marks

SAMPLED_VALUES = 4096


class Sketch(NamedTuple):
    shape: tuple[int, ...]
    sample: Any
    # The largest value, the least, the mean and the root mean square: the same in any order.
    moments: Any


class ModuleCall(NamedTuple):
    given: Sketch | None
    result: Sketch


class ModelTrace(NamedTuple):
    # By the module's name and the number of its earlier calls, in the order in which they return.
    calls: dict[tuple[str, int], ModuleCall]
    outputs: dict[str, Any]
    marks: dict[str, list[Any]]
    unused: list[str]
    name: str


def trace(model: Any, given: dict[str, Any]) -> ModelTrace:
    calls: dict[tuple[str, int], ModuleCall] = {}
    times: Counter[str] = Counter()
    entered: dict[str, Sketch | None] = {}

    def enter(name: str, _module: Any, arguments: Any) -> None:
        entered[name] = _sketch(arguments)

    def leave(name: str, _module: Any, _arguments: Any, result: Any) -> None:
        sketch = _sketch(result)
        if sketch:
            calls[name, times[name]] = ModuleCall(entered.get(name), sketch)
            times[name] += 1

    with ExitStack() as hooks:
        for name, module in model.named_modules():
            if name and not isinstance(module, torch.jit.ScriptModule):
                hooks.callback(module.register_forward_pre_hook(functools.partial(enter, name)).remove)
                hooks.callback(module.register_forward_hook(functools.partial(leave, name)).remove)
        # For a model that draws noise even in eval mode.
        torch.manual_seed(0)
        with _unused_parameters(model) as unused:
            outputs = {name: value.clone() for name, value in _tensors(inputs.call(model, given))}
    if not outputs:
        raise Refused("it returns no tensor")
    return ModelTrace(calls, outputs, weight_marks(model), list(unused.values()), type(model).__name__)


def compared(old: ModelTrace, shaken: ModelTrace, new: ModelTrace) -> dict[str, Any]:
    """Each error is a share of OLD's largest value. `noise` is the error that rounding alone gives there."""
    partners = counterparts(old.marks, new.marks)
    # In other code, a module may give the same values in another order.
    in_any_order = old.marks.keys() != new.marks.keys()
    modules = []
    for (name, turn), after in new.calls.items():
        key = (partners.get(name, ""), turn)
        before, again = old.calls.get(key), shaken.calls.get(key)
        error = _error(before.result, after.result, in_any_order) if before else None
        if before and again and error is not None:
            noise = _error(before.result, again.result, False) or 0.0
            given = _error(before.given, after.given, False)
            modules.append({"name": name, "error": error, "noise": noise, "given": given})
    pairs = _output_pairs(old.outputs, new.outputs)
    outputs = [
        _output(name, old.outputs[was], shaken.outputs.get(was), new.outputs[name]) for was, name in pairs
    ]
    return {"modules": modules, "outputs": outputs, "unused": new.unused, "model": new.name}


def _output_pairs(old: dict[str, Any], new: dict[str, Any]) -> list[tuple[str, str]]:
    """By name where both have names, and else in order for as long as their sizes agree."""
    shared = [(name, name) for name in new if name in old and not name.startswith("output")]
    if shared:
        return shared
    pairs: list[tuple[str, str]] = []
    for was, name in zip(old, new):
        if pairs and old[was].shape != new[name].shape:
            break
        pairs.append((was, name))
    return pairs


def _output(name: str, old: Any, shaken: Any, new: Any) -> dict[str, Any]:
    found: dict[str, Any] = {"name": name, "old_shape": list(old.shape), "new_shape": list(new.shape)}
    found["largest"] = _largest(old.double().nan_to_num(0, 0, 0))
    found["change"] = _change(old, new)
    found["noise"] = 0.0 if shaken is None else _change(old, shaken) or 0.0
    return found


def _change(old: Any, new: Any) -> float | None:
    """None where the shapes differ, or only one has a value that is not finite."""
    if old.squeeze().shape != new.squeeze().shape:
        return None
    old, new = old.double().flatten(), new.double().flatten()
    change = (new - old)[(old != new) & ~(old.isnan() & new.isnan())]
    return _largest(change) if change.isfinite().all() else None


def _largest(values: Any) -> float:
    return float(values.abs().max()) if values.numel() else 0.0


def _error(old: Sketch | None, new: Sketch | None, in_any_order: bool) -> float | None:
    if old is None or new is None or torch.Size(old.shape).numel() != torch.Size(new.shape).numel():
        return None
    change = _largest(new.moments - old.moments)
    is_reordered = in_any_order and change < 1e-5 * _largest(old.moments)
    if old.shape == new.shape and not is_reordered:
        change = max(change, _largest(new.sample - old.sample))
    return change / (_largest(old.moments) or 1.0)


def _sketch(value: Any) -> Sketch | None:
    tensor = next((each for _, each in _tensors(value) if each.is_floating_point() and each.numel()), None)
    if tensor is None:
        return None
    flat = tensor.detach().flatten().nan_to_num(0, 0, 0)
    # An odd step meets every channel, whose number is even as a rule.
    sample = flat[:: flat.numel() // SAMPLED_VALUES | 1].double()
    moments = [flat.max(), flat.min(), flat.mean(), flat.square().mean().sqrt()]
    return Sketch(tuple(tensor.shape), sample, torch.stack(moments).double().nan_to_num(0, 0, 0))


def _tensors(value: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(value, torch.Tensor):
        if value.layout == torch.strided and not getattr(value, "is_nested", False):
            yield name or "output", torch.view_as_real(value) if value.is_complex() else value
    elif isinstance(value, (list, tuple)):
        for place, item in enumerate(value):
            yield from _tensors(item, f"{name or 'output'}[{place}]")
    elif isinstance(value, Mapping) or hasattr(value, "__dataclass_fields__"):
        for key, item in (value if isinstance(value, Mapping) else vars(value)).items():
            if key != "past_key_values":
                yield from _tensors(item, f"{name}.{key}" if name else str(key))


@contextmanager
def _unused_parameters(model: Any) -> Iterator[dict[int, str]]:
    """Their names, by their ids. An older torch cannot tell, and gives none."""
    if not hasattr(torch.device, "__enter__"):
        yield {}
        return
    unused = {id(parameter): name for name, parameter in model.named_parameters()}

    class Watching(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
        def __torch_function__(self, function: Any, _: Any, arguments: Any = (), options: Any = None) -> Any:
            result = function(*arguments, **(options or {}))
            # Asking for a parameter's dtype is no use of it.
            if isinstance(result, (torch.Tensor, tuple)) and not isinstance(result, torch.Size):
                for _, tensor in _tensors([arguments, options]):
                    unused.pop(id(tensor), None)
            return result

    with Watching():
        yield unused
