"""Run a model's own `load_state_dict` on stand-ins for a checkpoint's tensors, and see where each arrives."""

from __future__ import annotations

from collections import OrderedDict
from typing import Any, Iterator

import torch

from .describe import described, model_answer, stand_in


class Traced(torch.Tensor):  # type: ignore[misc]
    """Whatever is computed from it remembers which tensors of the checkpoint it came from."""

    origins: tuple[str, ...] = ()

    @classmethod
    def __torch_function__(cls, function: Any, kinds: Any, arguments: Any = (), options: Any = None) -> Any:
        if getattr(function, "__name__", "") == "copy_" and not isinstance(arguments[0], cls):
            return arguments[0]
        result = super().__torch_function__(function, kinds, arguments, options or {})
        for made in _traced(result):
            made.origins = made.origins or tuple(name for one in _traced(arguments) for name in one.origins)
        return result


def _traced(value: Any) -> Iterator[Traced]:
    if isinstance(value, Traced):
        yield value
    elif isinstance(value, (list, tuple)):
        for item in value:
            yield from _traced(item)


class _Watch:
    def __init__(self, model: Any) -> None:
        self.model = model
        self.arrived: dict[str, Any] = {}
        # torch's own lists, and the state dict as the model's outermost code passed it on.
        self.missing: list[str] = []
        self.unexpected: list[str] = []
        self.passed: dict[str, Any] | None = None
        self.lacked: KeyError | None = None
        for module in model.modules():
            module.__dict__["_load_from_state_dict"] = self._watching(module)

    def _watching(self, module: Any) -> Any:
        load = module._load_from_state_dict

        def watched(state: Any, prefix: str, metadata: Any, strict: bool, *lists: Any) -> None:
            if module is self.model:
                self.passed, self.missing, self.unexpected = state, lists[0], lists[1]
            # Shapes are judged later, so torch's complaints about them go nowhere.
            arguments = (state, prefix, metadata, strict, lists[0], lists[1], [])  # type: ignore[var-annotated]
            try:
                load(*arguments)
            except KeyError as error:
                # A module that takes its keys for granted: list all that it lacks.
                self.lacked = error
                torch.nn.Module._load_from_state_dict(module, *arguments)
            for name in (*module._parameters, *module._buffers):
                if prefix + name in state:
                    self.arrived[prefix + name] = state[prefix + name]

        return watched


def trace_load(model: Any, question: dict[str, Any], **options: Any) -> dict[str, Any]:
    """The model's description, as it is after loading: some models reshape themselves to suit the file."""
    before = model_answer(model)
    if question["stored"] is None:
        return before
    stored: Any = OrderedDict()
    for name, entry in question["stored"].items():
        stored[name] = stand_in(*entry).as_subclass(Traced)
        stored[name].origins = (name,)
    given = stored.copy()
    if question["versions"] is not None:
        given._metadata = OrderedDict((path, {"version": n}) for path, n in question["versions"].items())
    try:
        watch = _load(model, given, options)
    except Exception as error:
        return {**before, "untraced": f"{type(error).__name__}: {error}"}
    answer = model_answer(model)
    return {**answer, **_outcome(watch, stored, answer["tensors"])}


def _load(model: Any, state: Any, options: dict[str, Any]) -> _Watch:
    watch = _Watch(model)
    try:
        model.load_state_dict(state, **options)
    except RuntimeError as error:
        if "in loading state_dict" not in str(error):
            raise
    if watch.passed is None:
        raise NotImplementedError("it does not call torch's")
    if watch.lacked and not watch.missing:
        raise watch.lacked
    return watch


def _outcome(watch: _Watch, stored: dict[str, Any], tensors: dict[str, Any]) -> dict[str, Any]:
    missing, passed = set(watch.missing), watch.passed or {}
    arrivals: dict[str, Any] = {}
    supplied = []
    for name in (name for name in tensors if name not in missing):
        value: Any = watch.arrived.get(name, stored.get(name))
        origins = list(dict.fromkeys(getattr(value, "origins", ())))
        if origins:
            is_unchanged = len(origins) == 1 and value.shape == stored[origins[0]].shape
            arrivals[name] = [origins, None if is_unchanged else described(value)]
        else:
            supplied.append(name)
    kept = {origin for origins, _ in arrivals.values() for origin in origins}
    for name in watch.unexpected:
        kept.update(getattr(passed.get(name), "origins", (name,)))
    dropped = [name for name in stored if name not in kept and name not in tensors]
    # A name may be the model's too, and yet its tensor be left behind for another that moves there.
    dropped += [name for name in stored if name not in kept and _is_displaced(name, arrivals)]
    return {"arrivals": arrivals, "optional": supplied, "dropped": dropped}


def _is_displaced(name: str, arrivals: dict[str, Any]) -> bool:
    origins = arrivals[name][0] if name in arrivals else ()
    return any(arrivals.get(origin, [()])[0] != [origin] for origin in origins)
