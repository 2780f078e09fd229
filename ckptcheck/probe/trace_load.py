"""Run a model's own `load_state_dict` on stand-ins for a checkpoint's tensors, and see where each arrives."""

from __future__ import annotations

import copy
import sys
from collections import OrderedDict
from typing import Any, Callable, Iterator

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


def traced(tensor: Any, name: str) -> Any:
    marked = tensor.as_subclass(Traced)
    marked.origins = (name,)
    return marked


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

    def remove(self) -> None:
        for module in self.model.modules():
            module.__dict__.pop("_load_from_state_dict", None)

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
    if question.get("is_adapter") and hasattr(model, "peft_config"):
        saved = sys.modules["peft"].get_peft_model_state_dict(model)
        return {
            "tensors": {name: described(each) for name, each in saved.items()},
            "parameters": None,
            "ties": [],
        }
    pretrained = getattr(sys.modules.get("transformers.modeling_utils"), "PreTrainedModel", ())
    if question.get("is_model_folder") and isinstance(model, pretrained):
        return {**before, **trace_pretrained(model, question)}
    stored = _stand_ins(question["stored"])
    given = stored.copy()
    if question["versions"] is not None:
        given._metadata = OrderedDict((path, {"version": n}) for path, n in question["versions"].items())
    try:
        watch = _load(model, lambda: model.load_state_dict(given, **options))
    except Exception as error:
        return {**before, "untraced": f"{type(error).__name__}: {error}"}
    answer = model_answer(model)
    return {**answer, **_outcome(watch, stored, answer["tensors"])}


def trace_given(model: Any, state: Any, stored: dict[str, Any], load: Callable[[Any], Any]) -> dict[str, Any]:
    """For a script's own call, with what it has made of the checkpoint's tensors."""
    watch = _load(model, lambda: load(copy.copy(state)))
    answer = model_answer(model)
    outcome = _outcome(watch, _stand_ins(stored), answer["tensors"])
    # `state = model.state_dict(); state.update(what_fits)` hands the model its own weights back.
    returned = {name for name in outcome["optional"] if getattr(state.get(name), "is_meta", False)}
    outcome["optional"] = [name for name in outcome["optional"] if name not in returned]
    passed = {origin for value in state.values() for origin in getattr(value, "origins", ())}
    withheld = [name for name in stored if name not in passed and name in answer["tensors"]]
    return {**answer, **outcome, "withheld": withheld, "lenient": bool(returned)}


def trace_pretrained(model: Any, question: dict[str, Any], skips_misfits: bool = False) -> dict[str, Any]:
    """For a model of transformers, and a folder that `save_pretrained` wrote."""
    from .transformers_loading import load

    stored, own = question["stored"], model.state_dict()
    outcome = load(model, stored, question.get("saved_classes"))
    arrivals, withheld = outcome["arrivals"], []
    for name, (origins, change) in list(arrivals.items()) if skips_misfits else ():
        if list(own[name].shape) != (change or stored[origins[0]])[0]:
            withheld += arrivals.pop(name)[0]
    return {**outcome, "withheld": withheld, "lenient": True, "loader": "from_pretrained"}


def with_spare_parts_dropped(answer: dict[str, Any], stored: dict[str, Any]) -> dict[str, Any]:
    """A lenient load is meant to leave behind a part that the model lacks altogether, such as a decoder."""
    arrivals = answer.get("arrivals")
    if not (answer.get("lenient") and arrivals) or "loader" in answer:
        return answer
    used = {origin for origins, _ in arrivals.values() for origin in origins}
    # Each stack of layers goes by its name, so that further layers are not taken for a part.
    parts = {_part(name) for name in used}
    absent = (name for name in answer["tensors"] if name not in arrivals and answer["tensors"][name])
    sought = {(name.rpartition(".")[2], str(answer["tensors"][name][0])) for name in absent}
    left = [name for name in stored if name not in used and name not in answer["tensors"]]
    parts.update(
        _part(n) for n in left if (n.rpartition(".")[2], str(stored[n][0])) in sought and stored[n][0][1:]
    )
    spare = [name for name in left if _part(name) not in parts]
    return {**answer, "dropped": list(dict.fromkeys([*answer.get("dropped", ()), *spare]))}


def _part(name: str) -> str:
    words = name.split(".")[:-1] or [name]
    numbered = next((place for place, word in enumerate(words) if word.isdigit()), len(words))
    return ".".join(words[:numbered])


def _stand_ins(stored: dict[str, Any]) -> Any:
    return OrderedDict((name, traced(stand_in(*entry), name)) for name, entry in stored.items())


def _load(model: Any, load: Callable[[], Any]) -> _Watch:
    watch = _Watch(model)
    try:
        load()
    except RuntimeError as error:
        if "in loading state_dict" not in str(error):
            raise
    finally:
        watch.remove()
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
