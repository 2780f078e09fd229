"""Follow the command's own loading of the checkpoint, with whatever it renames, drops or resizes first."""

from __future__ import annotations

import copy
import functools
import threading
from typing import Any, Callable, Mapping, NamedTuple

import torch

from ..describe import model_answer
from ..fake_cuda import stack
from ..patching import Function, after_import, around
from ..trace_load import Traced, trace_given, trace_pretrained, with_spare_parts_dropped
from . import files, models, seen
from .asked import is_checkpoint, question


class OwnLoad(NamedTuple):
    model: Any
    # All that it has been given of the checkpoint, which may come in shards.
    state: dict[str, Any]
    answer: dict[str, Any]
    has_failed: bool


class _Nesting(threading.local):
    is_loading = False


_nesting = _Nesting()
# The last for each model, by its id.
loads: dict[int, OwnLoad] = {}
# The lines at which another file did not load.
failed_others: list[str] = []
# For each other set of the checkpoint that was loaded, whether it fitted.
other_sets: dict[str, bool] = {}
# Tensors that another file has filled, by id.
_filled: dict[int, Any] = {}
after_load: list[Callable[[OwnLoad], None]] = []


def install() -> None:
    around(torch.nn.Module, "load_state_dict")(_load_state_dict)
    after_import("transformers.modeling_utils", _watch_pretrained)


def _load_state_dict(
    original: Function, model: Any, state_dict: Any, strict: bool = True, assign: bool = False
) -> Any:
    if _nesting.is_loading or not isinstance(state_dict, Mapping):
        return original(model, state_dict, strict)
    is_ours = any(isinstance(value, Traced) for value in state_dict.values())
    return unnoticed(
        lambda: (_load_checkpoint if is_ours else _load_other)(original, model, state_dict, strict)
    )


def unnoticed(action: Callable[[], Any]) -> Any:
    """The loads within it are not the command's own."""
    before, _nesting.is_loading = _nesting.is_loading, True
    try:
        return action()
    finally:
        _nesting.is_loading = before


def _load_checkpoint(original: Function, model: Any, state: Any, strict: bool) -> Any:
    """A misfit is raised as it would be, since the script may catch it and try another way."""
    earlier, every = loads.get(id(model)), copy.copy(state)
    if earlier and not earlier.has_failed and not strict:
        every.update({name: value for name, value in earlier.state.items() if name not in state})
    answer = trace_given(model, every, question["stored"], lambda given: original(model, given, False))
    answer["lenient"] = answer["lenient"] or not strict
    load = loads[id(model)] = OwnLoad(model, every, answer, True)
    try:
        seen.note_load(model, state, False)
        result = original(model, state, strict)
        load = loads[id(model)] = load._replace(has_failed=False)
    finally:
        for action in after_load:
            action(load)
    return result


def _load_other(original: Function, model: Any, state: Any, strict: bool) -> Any:
    """Its misfit is not the question, and must not keep the command from building its other models."""
    own = model.state_dict(keep_vars=True)
    _filled.update((id(own[name]), own[name]) for name in state if name in own)
    key = next(
        (files.in_other_sets[id(one)][0] for one in state.values() if id(one) in files.in_other_sets), None
    )
    if key is not None:
        other_sets[key] = True
    try:
        result = original(model, state, strict)
    except RuntimeError as error:
        if "in loading state_dict" not in str(error):
            raise
    else:
        seen.note_load(model, state, not (result.missing_keys or result.unexpected_keys))
        return result
    seen.note_load(model, state, False)
    if key is not None:
        other_sets[key] = False
    site = stack.here()
    failed_others.append(f"{site.get('path')}:{site.get('line')}")
    return torch.nn.modules.module._IncompatibleKeys([], [])


def _watch_pretrained(module: Any) -> None:
    load = vars(module.PreTrainedModel)["from_pretrained"].__func__

    @functools.wraps(load)
    def from_pretrained(cls: type, *args: Any, **kwargs: Any) -> Any:
        if _nesting.is_loading:
            return load(cls, *args, **kwargs)
        name = args[0] if args else kwargs.get("pretrained_model_name_or_path")
        is_ours = is_checkpoint(name)
        seen.note_pretrained(name)
        earlier = set(seen.files)
        forgives = kwargs.get("ignore_mismatched_sizes", False)
        # There is nothing to place, and a misfit of the checkpoint is judged later.
        kwargs.update(device_map=None, ignore_mismatched_sizes=forgives or is_ours)
        guesses = models.built.last_guess, models.built.last_guess_before_parameter
        result = unnoticed(lambda: load(cls, *args, **kwargs))
        models.built.last_guess, models.built.last_guess_before_parameter = guesses
        for part in seen.files.keys() - earlier:
            del seen.files[part]
        model = result[0] if isinstance(result, tuple) else result
        if is_ours:
            answer = {**model_answer(model), **trace_pretrained(model, question, forgives)}
            loads[id(model)] = OwnLoad(model, {}, answer, False)
            for action in after_load:
                action(loads[id(model)])
        else:
            _filled.update((id(each), each) for each in model.state_dict(keep_vars=True).values())
        return result

    module.PreTrainedModel.from_pretrained = classmethod(from_pretrained)


def is_filled_by_another(model: Any) -> bool:
    return any(id(each) in _filled for each in model.parameters())


def origins(answer: Mapping[str, Any]) -> set[str]:
    return {origin for sources, _ in answer.get("arrivals", {}).values() for origin in sources}


def own_loading() -> tuple[Any, dict[str, Any]]:
    """The model that took most of the checkpoint, and the answer for all that took a part of it."""
    first, *others = sorted(loads.values(), key=lambda load: -len(origins(load.answer)))
    answer = _with_other_files(first)
    for place, load in enumerate(others, 2):
        if origins(answer).isdisjoint(origins(load.answer)):
            answer = _joined(answer, _with_other_files(load), f"{type(load.model).__name__}{place}.")
    return first.model, with_spare_parts_dropped(answer, question["stored"])


def _with_other_files(load: OwnLoad) -> dict[str, Any]:
    """What a lenient load leaves out may come from a base model."""
    answer, own = load.answer, load.model.state_dict(keep_vars=True)
    left = (name for name in answer["tensors"] if name not in answer.get("arrivals", ()))
    filled = [name for name in left if answer.get("lenient") and id(own.get(name)) in _filled]
    return {**answer, "optional": [*answer.get("optional", ()), *filled]}


def _joined(first: dict[str, Any], second: dict[str, Any], prefix: str) -> dict[str, Any]:
    answer = {**first, "parameters": None}
    for part in ("tensors", "arrivals"):
        answer[part] = {**first.get(part, {}), **{prefix + n: v for n, v in second.get(part, {}).items()}}
    answer["optional"] = [*first["optional"], *(prefix + name for name in second["optional"])]
    answer["ties"] = [*first["ties"], *([prefix + name for name in tie] for tie in second["ties"])]
    left_by_second = {*second.get("dropped", ()), *second.get("withheld", ())}
    for part in ("dropped", "withheld"):
        answer[part] = [name for name in first.get(part, ()) if name in left_by_second]
    return answer
