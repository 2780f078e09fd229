"""Follow what a program does with the files that it loads, given what each of them really holds."""

from __future__ import annotations

import ast
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from ckptcheck.jobs.code_inputs import argument_values
from ckptcheck.jobs.job import Job
from ckptcheck.jobs.object_trace import ObjectTrace, is_key
from ckptcheck.jobs.objects import Instance, Loaded, Tracked, Wrapped, lose
from ckptcheck.jobs.program import UNDECIDED, Parameter, dotted_name, last_name, literal
from ckptcheck.jobs.project import ProjectCode
from ckptcheck.jobs.tracing import Variables
from ckptcheck.records.checkpoint import Tensor
from ckptcheck.shell.words import SourceSpan, is_known

_LOADERS = ("torch.load", "safetensors.torch.load_file")
_MODEL_METHODS = frozenset(
    [
        "to",
        "cuda",
        "cpu",
        "half",
        "float",
        "train",
        "eval",
        "parameters",
        "named_parameters",
        "state_dict",
        "load_state_dict",
    ]
)
_DICT_CLASSES = frozenset({"dict", "Mapping", "MutableMapping"})


class Misread(NamedTuple):
    """Code that takes `of` for something that it is not."""

    how: Literal["key", "method"]
    of: Loaded
    name: str
    spot: SourceSpan
    is_sure: bool


class Handover(NamedTuple):
    """One call of `load_state_dict`, with things as they stand at that moment."""

    state: Loaded
    # Without those that the code has replaced or removed.
    tensors: Mapping[str, Tensor]
    model: Any
    model_name: str
    sizes: Mapping[str, int]
    is_strict: bool
    spot: SourceSpan
    is_sure: bool


@dataclass
class Load:
    """One load of a file, and what surely follows it."""

    is_reached: bool
    misreads: list[Misread] = field(default_factory=list)
    handovers: list[Handover] = field(default_factory=list)


class LoadTrace(ObjectTrace):
    def __init__(self, job: Job, project: ProjectCode, content: Callable[[str], Loaded | None]) -> None:
        """`content` gives what a load of that path would, afresh for each call."""
        self.loads: dict[Loaded, Load] = {}
        # Each model that weights are loaded into, as often as that happens.
        self.filled: list[Any] = []
        self._job, self._content = job, content
        options = job.options.given.items()
        flags = {name: o.text for name, o in options if not o.is_switch and is_known(o.text)}
        self._configured = {o.keys: o.text for _, o in options if o.keys and content(job.path(o.text))}
        replaces_defaults = any(program.replaces_defaults for program in project.programs)
        values, _ = argument_values(job, _parameters(project), replaces_defaults)
        if "exec" in job.code.names:
            values |= dict.fromkeys(job.code.constants, UNDECIDED)
        paths = {name: text for name, text in flags.items() if content(job.path(text))}
        super().__init__(project, values | paths, paths, lambda text: job.exists(job.path(text)))

    def _value(self, node: ast.expr, variables: Variables) -> Any:
        value = super()._value(node, variables)
        if value is UNDECIDED and self._configured and isinstance(node, ast.Attribute | ast.Subscript):
            return self._configured.get(_keys_in(node), UNDECIDED)
        return value

    def _store(self, target: ast.Attribute | ast.Subscript, value: Any, variables: Variables) -> None:
        self._configured.pop(_keys_in(target), None)
        super()._store(target, value, variables)

    def _agreed(self, values: Sequence[Any]) -> Any:
        """Each branch may load the same file in its own way."""
        if not (values[1:] and all(map(_is_fresh, values)) and len({(v.path, v.keys) for v in values}) == 1):
            return super()._agreed(values)
        first, *others = values
        first.conditions = first.conditions[: len(self._conditions)]
        for other in others:
            if other is not first and other in self.loads and not self.loads[other].handovers:
                del self.loads[other]
        return first

    def _load_that_leads_here(self, loaded: Loaded) -> Load | None:
        is_bound_to = self._is_as_sure_as(loaded) and not (self._guards or loaded.is_lost)
        return self.loads.get(loaded.whole or loaded) if is_bound_to else None

    def _misread(self, how: Literal["key", "method"], of: Loaded, name: str, node: ast.expr) -> None:
        if load := self._load_that_leads_here(of):
            load.misreads.append(Misread(how, of, name, self._program.spot(node), self._certainty == "sure"))

    def _has(self, owner: Tracked, key: Any) -> bool | None:
        if not isinstance(owner, Loaded):
            return super()._has(owner, key)
        if owner.kind != "dict" or owner.is_lost or not is_key(key) or owner.entries.get(key) is UNDECIDED:
            return None
        return key in owner.stored or key in owner.entries

    def _item(self, owner: Any, key: Any, node: ast.expr) -> Any:
        if not isinstance(owner, Loaded):
            return super()._item(owner, key, node)
        if owner.is_lost or owner.kind == "other":
            return UNDECIDED
        if not is_key(key) or (owner.kind != "dict" and not isinstance(key, str) and key not in owner.stored):
            # Which entry it takes is not known, so any of them may be changed.
            lose(None if owner.is_state_dict else owner)
            return UNDECIDED
        if key in owner.stored or key in owner.entries:
            return owner.entry(key)
        self._misread("key", owner, str(key), node)
        return UNDECIDED

    def _library_call(self, node: ast.Call, owner: Any, values: list[Any], keywords: dict[str, Any]) -> Any:
        name, last = dotted_name(node.func), last_name(node.func)
        if self._project.library_name(self._program, name) in _LOADERS:
            return self._load(node, values, keywords)
        if name == "isinstance" and len(values) == 2 and isinstance(values[0], Loaded):
            return _is_instance(values[0], node.args[1])
        if isinstance(owner, Loaded) and owner.kind == "dict":
            return self._dict_method(node, owner, values)
        if last == "load_state_dict":
            self._hand_over(node, owner, next(iter(values), keywords.get("state_dict")), values, keywords)
            return UNDECIDED
        return super()._library_call(node, owner, values, keywords)

    def _load(self, node: ast.Call, values: list[Any], keywords: dict[str, Any]) -> Loaded:
        path = next(iter(values), keywords.get("f", keywords.get("filename")))
        before = len(self.uses)
        self._note("weights", path, "torch.load", node)
        # A file that it may have saved by now holds something else.
        is_input = len(self.uses) > before and not self.trains and is_known(self.uses[-1].text)
        loaded = self._content(self._job.path(self.uses[-1].text)) if is_input else None
        if loaded is None:
            return Loaded(is_lost=True)
        loaded.conditions = self._conditions
        self.loads[loaded] = Load(self._certainty != "unreached")
        return loaded

    def _dict_method(self, node: ast.Call, owner: Loaded, values: list[Any]) -> Any:
        last = last_name(node.func)
        if last == "keys":
            return owner
        if last in ("items", "values") and not owner.is_state_dict:
            lose([owner.entry(key) for key in owner.stored])
        if last in ("get", "pop") and values and (has := self._has(owner, values[0])) is not None:
            is_read = has or (last == "pop" and not values[1:])
            value = self._item(owner, values[0], node) if is_read else [*values, None][1]
            if last == "pop":
                owner.entries[values[0]] = UNDECIDED
            return value
        if last in _MODEL_METHODS:
            self._misread("method", owner, last, node)
            return UNDECIDED
        return NotImplemented

    def _hand_over(
        self, node: ast.Call, model: Any, state: Any, values: list[Any], keywords: dict[str, Any]
    ) -> None:
        self.filled.append(model)
        if not isinstance(state, Loaded) or not (load := self._load_that_leads_here(state)):
            return
        changed = {key for key, value in state.entries.items() if not isinstance(value, Loaded)}
        if state.entries.keys() - state.stored.keys():
            return
        inner = model.inner if isinstance(model, Wrapped) else model
        load.handovers.append(
            Handover(
                state,
                {name: tensor for name, tensor in state.tensors.items() if name not in changed},
                model,
                dotted_name(node.func).rpartition(".")[0],
                inner.sizes if isinstance(inner, Instance) and not inner.is_lost else {},
                keywords.get("strict", [*values, True, True][1]) is True,
                self._program.spot(node),
                self._certainty == "sure",
            )
        )


def _parameters(project: ProjectCode) -> dict[str, Parameter]:
    """The parser may stand in another file. Several files may each have one of their own."""
    found: dict[str, Parameter] = {}
    for program in [project.script] if project.script.parameters else project.programs:
        for name, parameter in program.parameters.items():
            found[name] = parameter._replace(default=UNDECIDED) if name in found else parameter
    return found


def _keys_in(node: ast.expr) -> tuple[str, ...]:
    """Those of `cfg.model["weights"]`, without the variable that they start from."""
    if isinstance(node, ast.Attribute):
        return (*_keys_in(node.value), node.attr)
    return (*_keys_in(node.value), str(literal(node.slice))) if isinstance(node, ast.Subscript) else ()


def _is_fresh(value: Any) -> bool:
    return isinstance(value, Loaded) and not value.is_lost and not value.entries


def _is_instance(loaded: Loaded, classes: ast.expr) -> Any:
    names = set(map(last_name, classes.elts if isinstance(classes, ast.Tuple) else [classes]))
    if loaded.kind == "dict" and (names & _DICT_CLASSES or names == {"Module"}):
        return names != {"Module"}
    if loaded.kind == "model" and ("Module" in names or names <= {*_DICT_CLASSES, "OrderedDict"}):
        return "Module" in names
    return UNDECIDED
