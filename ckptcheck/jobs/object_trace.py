"""A trace that also follows the project's own functions and classes, and the dicts and objects they pass on.

An object is known only until code that is not followed gets hold of it.
"""

from __future__ import annotations

import ast
from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import count
from typing import Any

from ckptcheck.jobs.objects import Conditions, Instance, Tracked, Wrapped, lose
from ckptcheck.jobs.program import ARGUMENT_NAMES, UNDECIDED, Program, dotted_name, last_name
from ckptcheck.jobs.project import Definition, ProjectCode
from ckptcheck.jobs.tracing import (
    ARGUMENTS,
    MAX_CALLS_OF_A_FUNCTION,
    CodeTrace,
    Ending,
    Variables,
    is_decided,
    truth_of,
)

_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_ONLY_LOOKS = frozenset(
    [
        "print",
        "len",
        "str",
        "repr",
        "type",
        "isinstance",
        "hasattr",
        "list",
        "set",
        "sorted",
        "format",
        "info",
        "debug",
        "warning",
        "log",
        "keys",
        "items",
        "values",
        "parameters",
        "named_parameters",
        "state_dict",
    ]
)
_GIVES_ITS_MODEL = frozenset(
    ["to", "cuda", "cpu", "half", "float", "double", "bfloat16", "train", "eval", "requires_grad_"]
)
_WRAPPERS = ("DataParallel", "DistributedDataParallel")
_FILE_ERRORS = ("OSError", "IOError", "FileNotFoundError", "KeyboardInterrupt")
# The keyword under which `**` passes what is not known.
_MORE = ""


class ObjectTrace(CodeTrace):
    def __init__(
        self,
        project: ProjectCode,
        values: Mapping[str, Any],
        flags: Mapping[str, str],
        exists: Callable[[str], bool],
    ) -> None:
        """`flags` are the command's texts by name, for a function that a library calls with them."""
        self._project, self._flags = project, flags
        self._conditions: Conditions = ()
        self._numbers = count()
        # How many blocks around the present code would catch its exception.
        self._guards = 0
        self._modules: dict[Program, Variables] = {}
        super().__init__(project.script, values, exists)

    def _doubt(self) -> None:
        super()._doubt()
        self._conditions += (next(self._numbers),)

    @contextmanager
    def _perhaps(self) -> Iterator[None]:
        before = self._conditions
        with super()._perhaps():
            yield
        self._conditions = before

    def _block(self, body: Sequence[ast.stmt], variables: Variables) -> Ending:
        before = self._conditions
        ending = super()._block(body, variables)
        self._conditions = before
        return ending

    def _is_as_sure_as(self, tracked: Tracked) -> bool:
        """Whether the present code runs whenever the code that made the object does."""
        return tracked.conditions[: len(self._conditions)] == self._conditions

    def _statement(self, node: ast.stmt, variables: Variables) -> Ending:
        if isinstance(node, ast.If):
            truth = truth_of(self._value(node.test, variables))
            if truth is None:
                return self._one_of([node.body, node.orelse], variables)
            return self._block(node.body if truth else node.orelse, variables)
        if isinstance(node, ast.Try):
            return self._try(node, variables)
        if isinstance(node, ast.With):
            suppresses = any("suppress" in ast.unparse(item) for item in node.items)
            self._guards += suppresses
            ending = super()._statement(node, variables)
            self._guards -= suppresses
            return ending
        if isinstance(node, ast.Delete):
            for target in node.targets:
                self._value(target, variables)
                self._assign(target, UNDECIDED, variables)
        elif isinstance(node, ast.Assert):
            self._value(node.test, variables)
        elif isinstance(node, ast.AugAssign):
            self._value(node.value, variables)
            lose(variables.get(last_name(node.target)))
        elif isinstance(node, ast.Return) and "return" in variables:
            lose(variables["return"])
        elif isinstance(node, ast.Match) or (
            isinstance(node, ast.FunctionDef | ast.ClassDef) and variables is not self._globals
        ):
            lose([variables.get(inner.id) for inner in ast.walk(node) if isinstance(inner, ast.Name)])
            self._forget([node], variables)
        return super()._statement(node, variables)

    def _try(self, node: ast.Try, variables: Variables) -> Ending:
        catches = any(not h.type or last_name(h.type) not in _FILE_ERRORS for h in node.handlers)
        self._guards += catches
        ending = self._one_of([[*node.body, *node.orelse], *(h.body for h in node.handlers)], variables)
        self._guards -= catches
        last = self._block(node.finalbody, variables)
        return ending if last == "goes on" else last

    def _one_of(self, bodies: Sequence[Sequence[ast.stmt]], variables: Variables) -> Ending:
        """Blocks of which one runs. A variable stays known where all that go on agree."""
        nodes = (inner for body in bodies for statement in body for inner in ast.walk(statement))
        names = {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
        before = {name: variables[name] for name in names if name in variables}
        outcomes, ending = [], False
        for body in bodies:
            with self._perhaps():
                step = self._block(body, variables)
            if step != "leaves":
                outcomes.append({name: variables[name] for name in names if name in variables})
            # A check that raises is taken to pass.
            ending |= step != "goes on" and not isinstance(body[-1], ast.Raise)
            for name in names:
                variables.pop(name, None)
            variables.update(before)
        for name in names:
            # Where a block leaves it unbound, code that uses it would not get far.
            variables[name] = self._agreed([outcome[name] for outcome in outcomes if name in outcome])
        return "may leave" if ending else "goes on"

    def _agreed(self, values: Sequence[Any]) -> Any:
        if values and all(value == values[0] for value in values):
            return values[0]
        lose(list(values))
        return UNDECIDED

    def _loop(self, node: ast.For | ast.While, variables: Variables) -> None:
        # What a loop rebinds is forgotten, and may then be changed under that name.
        stored = (n for n in ast.walk(node) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store))
        lose([variables.get(name.id) for name in stored])
        super()._loop(node, variables)

    def _round(self, body: Sequence[ast.stmt], variables: Variables) -> None:
        with self._perhaps():
            self._block(body, variables)

    def _assign(self, target: ast.expr | None, value: Any, variables: Variables) -> None:
        if isinstance(target, ast.Attribute | ast.Subscript):
            self._store(target, value, variables)
        elif isinstance(target, ast.Name) and target.id in self._program.shared_names:
            lose(value)
            variables[target.id] = UNDECIDED
        else:
            super()._assign(target, value, variables)

    def _store(self, target: ast.Attribute | ast.Subscript, value: Any, variables: Variables) -> None:
        with self._perhaps():
            owner = self._value(target.value, variables)
        key = target.attr if isinstance(target, ast.Attribute) else self._value(target.slice, variables)
        self._alter(target, variables)
        if owner is ARGUMENTS and isinstance(key, str):
            is_sure = not self._conditions or self._values.get(key) == value
            self._values[key] = value if is_sure else UNDECIDED
        elif isinstance(owner, Tracked) and is_key(key) and self._is_as_sure_as(owner):
            owner.entries[key] = value
        elif isinstance(owner, Tracked) and is_key(key):
            lose([value, owner.entries.get(key)])
            owner.entries[key] = UNDECIDED
        else:
            lose([value, owner])

    def _alter(self, node: ast.expr, variables: Variables) -> None:
        """The model that this expression starts from may no longer be as it was built."""
        while isinstance(node, ast.Attribute | ast.Subscript):
            node = node.value
        model = variables.get(last_name(node))
        model = model.inner if isinstance(model, Wrapped) else model
        if isinstance(model, Instance):
            model.sizes = {}

    def _value(self, node: ast.expr, variables: Variables) -> Any:
        if isinstance(node, ast.Subscript):
            return self._item(self._value(node.value, variables), self._value(node.slice, variables), node)
        if isinstance(node, ast.Dict):
            keys = [self._value(key, variables) if key else UNDECIDED for key in node.keys]
            values = [self._value(value, variables) for value in node.values]
            if all(map(is_key, keys)):
                return Tracked(self._conditions, dict(zip(keys, values, strict=True)))
            lose(values)
            return UNDECIDED
        if isinstance(node, ast.NamedExpr):
            self._assign(node.target, value := self._value(node.value, variables), variables)
            return value
        if isinstance(node, ast.IfExp):
            return self._choice(node, variables)
        if isinstance(node, (*_COMPREHENSIONS, ast.Lambda)):
            return self._inner_scope(node, variables)
        if isinstance(node, ast.Compare) and isinstance(node.ops[0], ast.In | ast.NotIn) and not node.ops[1:]:
            key, owner = self._value(node.left, variables), self._value(node.comparators[0], variables)
            if isinstance(owner, Tracked):
                has = self._has(owner, key)
                return UNDECIDED if has is None else has == isinstance(node.ops[0], ast.In)
        return super()._value(node, variables)

    def _choice(self, node: ast.IfExp, variables: Variables) -> Any:
        truth = truth_of(self._value(node.test, variables))
        if truth is not None:
            return self._value(node.body if truth else node.orelse, variables)
        with self._perhaps():
            values = [self._value(part, variables) for part in (node.body, node.orelse)]
        return self._agreed(values)

    def _inner_scope(self, node: ast.expr, variables: Variables) -> Any:
        loops = getattr(node, "generators", [])
        own = [n.id for n in ast.walk(node) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)]
        own += [n.arg for n in ast.walk(node) if isinstance(n, ast.arg)]
        parts = [part for loop in loops for part in (loop.iter, *loop.ifs)]
        if parts:
            self._value(parts.pop(0), variables)
        inner = ChainMap(dict.fromkeys(own, UNDECIDED), variables)
        with self._perhaps():
            for part in (*parts, *(n for n in ast.iter_child_nodes(node) if isinstance(n, ast.expr))):
                self._value(part, inner)
        return UNDECIDED

    def _either(self, node: ast.BoolOp, variables: Variables) -> Any:
        decisive, value = isinstance(node.op, ast.Or), UNDECIDED
        for place, part in enumerate(node.values):
            value = self._value(part, variables)
            truth = True if isinstance(value, Instance) else truth_of(value)
            if truth is decisive:
                break
            if truth is None and (rest := node.values[place + 1 :]):
                with self._perhaps():
                    other = self._either(ast.BoolOp(node.op, rest), variables)
                lose([value, other])
                return decisive if truth_of(other) is decisive else UNDECIDED
        return value

    def _has(self, owner: Tracked, key: Any) -> bool | None:
        if type(owner) is not Tracked or owner.is_lost or not is_key(key):
            return None
        return None if owner.entries.get(key) is UNDECIDED else key in owner.entries

    def _item(self, owner: Any, key: Any, node: ast.expr) -> Any:
        if type(owner) is Tracked and self._has(owner, key):
            return owner.entries[key]
        if isinstance(owner, list) and type(key) is int and 0 <= key < len(owner):
            lose(owner[key])
        elif isinstance(owner, Tracked) and not is_key(key):
            lose(list(owner.entries.values()))
        return UNDECIDED

    def _attribute(self, owner: Any, name: str) -> Any:
        if isinstance(owner, Wrapped) and name == "module":
            return owner.inner
        if name == "__dict__":
            self._lose_arguments(owner)
        elif isinstance(owner, Instance) and not owner.is_lost and name in owner.entries:
            return owner.entries[name]
        elif name in ARGUMENT_NAMES and (owner is UNDECIDED or isinstance(owner, Instance)):
            return ARGUMENTS
        return super()._attribute(owner, name)

    def _lose_arguments(self, owner: Any) -> None:
        """Code that sets any argument it likes is still taken to keep the command's paths."""
        lose(owner)
        if owner is ARGUMENTS:
            self._values = {name: value for name, value in self._values.items() if name in self._flags}
            self._values = {name: value for name, value in self._values.items() if isinstance(value, str)}

    def _call(self, node: ast.Call, variables: Variables) -> Any:
        name, last = dotted_name(node.func), last_name(node.func)
        is_method = isinstance(node.func, ast.Attribute)
        owner = self._value(node.func.value, variables) if isinstance(node.func, ast.Attribute) else None
        values, keywords = self._arguments(node, variables)
        local = variables.get(name.partition(".")[0], None)
        own = local if isinstance(local, Definition) and not is_method else None
        own = own or (self._project.definition(self._program, name) if local is None else None)
        if own:
            return self._run(own, values, keywords, node)
        of = owner.definition if isinstance(owner, Instance) else None
        if is_method and local is None and of is None:
            of = self._project.definition(self._program, name.rpartition(".")[0])
        if of and (method := self._project.method(of, last)):
            decorators = set(map(last_name, method.node.decorator_list))
            first = [of] if "classmethod" in decorators else [owner] if isinstance(owner, Instance) else []
            return self._run(
                method, values if "staticmethod" in decorators else first + values, keywords, node
            )
        result = self._library_call(node, owner, values, keywords)
        if result is not NotImplemented:
            return result
        if last == "setattr" and values:
            self._lose_arguments(values[0])
        if last not in _ONLY_LOOKS:
            lose([owner, *values, *keywords.values()])
            self._alter(node.func, variables)
        return self._result(node, owner, values, keywords)

    def _arguments(self, node: ast.Call, variables: Variables) -> tuple[list[Any], dict[str, Any]]:
        values = [self._value(argument, variables) for argument in node.args]
        keywords: dict[str, Any] = {}
        if any(isinstance(argument, ast.Starred) for argument in node.args):
            lose(values)
            values, keywords = [], {_MORE: UNDECIDED}
        for keyword in node.keywords:
            value = self._value(keyword.value, variables)
            if keyword.arg is None and type(value) is Tracked and not value.is_lost:
                keywords |= value.entries
            else:
                keywords[keyword.arg or _MORE] = value
        return values, keywords

    def _library_call(self, node: ast.Call, owner: Any, values: list[Any], keywords: dict[str, Any]) -> Any:
        """NotImplemented for a call of which nothing more is known."""
        name, last = dotted_name(node.func), last_name(node.func)
        if name == "dict" and not values and _MORE not in keywords:
            return Tracked(self._conditions, keywords)
        if name == "vars" and values == [ARGUMENTS]:
            known = dict(self._values)
            self._lose_arguments(ARGUMENTS if self._program.changes_vars else None)
            return Tracked(self._conditions, {**known, _MORE: UNDECIDED})
        library = self._project.library_name(self._program, name) or ""
        if library.startswith("torch.") and library.rpartition(".")[2] in _WRAPPERS and values:
            return Wrapped(self._conditions, inner=values[0])
        if last in _GIVES_ITS_MODEL and (isinstance(owner, Wrapped) or getattr(owner, "is_model", False)):
            return owner
        if library.startswith("torchvision.models.") and last.islower():
            return Instance(self._conditions, is_model=True)
        return NotImplemented

    def _follow_unreached(self, function: ast.FunctionDef) -> None:
        names = [argument.arg for argument in (*function.args.args, *function.args.kwonlyargs)]
        flags = {name: self._flags[name] for name in names if name in self._flags}
        self.trains = False
        self._run(Definition(self._program, function), [], {**flags, _MORE: UNDECIDED}, function)

    def _run(
        self, own: Definition, values: list[Any], keywords: dict[str, Any], at: ast.expr | ast.stmt
    ) -> Any:
        if isinstance(own.node, ast.ClassDef):
            return self._build(own, values, keywords, at)
        return self._enter(own.program, own.node, values, keywords).get("return", UNDECIDED)

    def _enter(
        self, program: Program, function: ast.FunctionDef, values: list[Any], keywords: dict[str, Any]
    ) -> dict[str, Any]:
        """Gives the function's own variables as it ends."""
        self._followed[function] += 1
        if self._followed[function] > MAX_CALLS_OF_A_FUNCTION:
            lose([*values, *keywords.values()])
            return {}
        with self._inside(program):
            own = self._bound(function.args, values, keywords)
            self._block(function.body, ChainMap(own, self._globals))
        return own

    @contextmanager
    def _inside(self, program: Program) -> Iterator[None]:
        before = self._program, self._globals
        self._modules.setdefault(*before)
        is_new = program not in self._modules
        self._program, self._globals = program, self._modules.setdefault(program, {"__name__": ""})
        if is_new:
            with self._perhaps():
                self._block(program.tree.body, self._globals)
        yield
        self._program, self._globals = before

    def _bound(self, signature: ast.arguments, values: list[Any], keywords: dict[str, Any]) -> dict[str, Any]:
        places = [argument.arg for argument in (*signature.posonlyargs, *signature.args)]
        named = [argument.arg for argument in signature.kwonlyargs]
        defaults = [
            *zip(reversed(places), reversed(signature.defaults), strict=False),
            *zip(named, signature.kw_defaults, strict=True),
        ]
        own = dict.fromkeys((*places, *named), UNDECIDED)
        if _MORE not in keywords:
            own |= {name: self._value(default, self._globals) for name, default in defaults if default}
        own |= dict(zip(places, values, strict=False))
        rest = {name: value for name, value in keywords.items() if name not in own}
        own |= {name: value for name, value in keywords.items() if name in own}
        if signature.vararg:
            lose(values[len(places) :])
            own[signature.vararg.arg] = UNDECIDED
        if signature.kwarg:
            own[signature.kwarg.arg] = Tracked(self._conditions, rest, is_lost=_MORE in rest)
        return own

    def _build(
        self, of: Definition, values: list[Any], keywords: dict[str, Any], at: ast.expr | ast.stmt
    ) -> Any:
        project, built_at = self._project, self._program.spot(at).label
        instance = Instance(self._conditions, definition=of, is_model=project.is_model(of), built_at=built_at)
        start = project.method(of, "__init__")
        if start and isinstance(start.node, ast.FunctionDef):
            own = self._enter(start.program, start.node, [instance, *values], keywords)
            given = {argument.arg: own.get(argument.arg) for argument in start.node.args.args[1:]}
            instance.sizes = _sizes_in(given)
            # A model's own code calls much of torch on it, and stays the class that it is.
            instance.is_lost &= not instance.is_model
        elif _is_plain_dataclass(lineage := project.lineage(of)):
            instance.entries = self._bound(_fields_of(lineage), values, keywords)
            if end := project.method(of, "__post_init__"):
                self._run(end, [instance], {}, at)
        else:
            lose([*values, *keywords.values()])
        return instance


def is_key(value: Any) -> bool:
    return isinstance(value, str | int) and is_decided(value)


def _is_plain_dataclass(lineage: Sequence[Definition]) -> bool:
    """With no base from a library, which could do anything."""
    bases = sum(len(getattr(node, "bases", ())) for _, node in lineage)
    decorators = (" ".join(map(ast.unparse, node.decorator_list)) for _, node in lineage)
    return bases == len(lineage) - 1 and all("dataclass" in text for text in decorators)


def _fields_of(lineage: Sequence[Definition]) -> ast.arguments:
    """The signature that a dataclass gets. Only a literal default means the same in every file."""
    members = (member for _, node in reversed(lineage) for member in node.body)
    fields = {last_name(each.target): each.value for each in members if isinstance(each, ast.AnnAssign)}
    defaults: list[ast.expr] = [v if isinstance(v, ast.Constant) else ast.Name("") for v in fields.values()]
    return ast.arguments([], [ast.arg(name) for name in fields], None, [], [], None, defaults)


def _sizes_in(given: Mapping[str, Any]) -> dict[str, int]:
    """Of a constructor's arguments, and of a config object among them."""
    sizes: dict[str, Any] = {}
    for value in given.values():
        if isinstance(value, Instance) and not (value.is_model or value.is_lost):
            sizes |= value.entries
    return {name: value for name, value in {**sizes, **given}.items() if type(value) is int}
