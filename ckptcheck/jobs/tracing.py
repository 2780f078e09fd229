"""Follow a program's syntax tree with the values of one command, to see which files it opens.

Only literals, arguments and the joining of paths are worked out. All else is undecided.
"""

from __future__ import annotations

import ast
import os
import re
from collections import ChainMap, Counter
from collections.abc import Callable, Iterator, Mapping, MutableMapping, Sequence
from contextlib import contextmanager
from typing import Any, Literal

from ckptcheck.jobs.file_calls import FETCHES, TRAINS, FileUse, Use, file_use
from ckptcheck.jobs.program import ARGUMENT_NAMES, UNDECIDED, Program, dotted_name, last_name
from ckptcheck.shell.words import is_known, unknown

MAX_CALLS_OF_A_FUNCTION = 4
MAX_ROUNDS = 4
MAX_STATEMENTS = 50_000
MAX_TEXT = 4096

ARGUMENTS: Any = object()
_KEEPS_PATH = (
    "str",
    "Path",
    "abspath",
    "realpath",
    "normpath",
    "expanduser",
    "resolve",
    "absolute",
    "fspath",
)
_EXISTS = ("exists", "isfile", "isdir", "is_file", "is_dir")
_EXITS = ("exit", "sys.exit", "quit")

Variables = MutableMapping[str, Any]
# How a block ends: it goes on, or it leaves its function or loop surely, or perhaps.
Ending = Literal["goes on", "leaves", "may leave"]


class CodeTrace:
    def __init__(self, program: Program, values: Mapping[str, Any], exists: Callable[[str], bool]) -> None:
        """`values` are those of the parsed arguments or, for a program without a parser, of its constants."""
        self.uses: list[FileUse] = []
        # The arguments that code on the way reads, and those that any code assigns.
        self.read: set[str] = set()
        self.changed: set[str] = set()
        self.trains = self.restores_optimizer = False
        self.passed: dict[tuple[str, str], list[str]] = {}
        self._program, self._values, self._exists = program, dict(values), exists
        self._functions = {node.name: node for node in program.tree.body if isinstance(node, ast.FunctionDef)}
        self._followed: Counter[ast.FunctionDef] = Counter()
        self._certainty: Literal["sure", "maybe", "unreached"] = "sure"
        self.tested: list[str] = []
        self._has_fetched = self._has_moved = False
        self._statements = 0
        self._globals: Variables = {"__name__": "__main__", "__file__": program.path}
        self._block(program.tree.body, self._globals)
        self._certainty = "unreached"
        named = Counter(last_name(call.func) for name in self._functions for call in program.calls(name))
        # A function that is called only from a branch that is not taken does not run.
        for function in program.functions:
            if not self._followed[function] and not named[function.name]:
                self._follow_unreached(function)

    def _follow_unreached(self, function: ast.FunctionDef) -> None:
        self._follow(function, [], {})

    @property
    def is_cut_short(self) -> bool:
        return self._statements > MAX_STATEMENTS

    def _block(self, body: Sequence[ast.stmt], variables: Variables) -> Ending:
        before = self._certainty
        ending: Ending = "goes on"
        for node in body:
            self._statements += 1
            step = "leaves" if self.is_cut_short else self._statement(node, variables)
            if step != "goes on":
                ending = step
                self._doubt()
            if step == "leaves":
                break
        self._certainty = before
        return ending

    def _doubt(self) -> None:
        if self._certainty == "sure":
            self._certainty = "maybe"

    @contextmanager
    def _perhaps(self) -> Iterator[None]:
        before = self._certainty
        self._doubt()
        yield
        self._certainty = before

    def _branch(self, body: Sequence[ast.stmt], variables: Variables) -> Ending:
        """A block that may not run, so that what it assigns is undecided afterwards."""
        with self._perhaps():
            ending = self._block(body, variables)
        self._forget(body, variables)
        # A check that raises is taken to pass.
        is_check = bool(body) and isinstance(body[-1], ast.Raise)
        return "goes on" if ending == "goes on" or is_check else "may leave"

    def _forget(self, body: Sequence[ast.stmt], variables: Variables) -> None:
        for node in (inner for statement in body for inner in ast.walk(statement)):
            if isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Store):
                self._assign(node, UNDECIDED, variables)

    def _statement(self, node: ast.stmt, variables: Variables) -> Ending:
        if isinstance(node, ast.If):
            truth = truth_of(self._value(node.test, variables))
            if truth is not None:
                return self._block(node.body if truth else node.orelse, variables)
            endings = {self._branch(node.body, variables), self._branch(node.orelse, variables)}
            return "may leave" if "may leave" in endings else "goes on"
        if isinstance(node, ast.For | ast.While):
            self._loop(node, variables)
        elif isinstance(node, ast.With):
            for item in node.items:
                self._assign(item.optional_vars, self._value(item.context_expr, variables), variables)
            return self._block(node.body, variables)
        elif isinstance(node, ast.Try):
            for body in (node.body, *(handler.body for handler in node.handlers), node.orelse):
                self._branch(body, variables)
            return self._block(node.finalbody, variables)
        elif isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
            value = self._value(node.value, variables)
            for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                self._assign(target, self._overridden(target, value, variables), variables)
        elif isinstance(node, ast.AugAssign):
            self._assign(node.target, UNDECIDED, variables)
        elif isinstance(node, ast.Return):
            value = self._value(node.value, variables) if node.value else None
            variables["return"] = value if variables.get("return", value) == value else UNDECIDED
            return "leaves"
        elif isinstance(node, ast.Expr):
            self._value(node.value, variables)
            if isinstance(node.value, ast.Call) and dotted_name(node.value.func) in _EXITS:
                return "leaves"
        return "leaves" if isinstance(node, ast.Raise | ast.Break | ast.Continue) else "goes on"

    def _loop(self, node: ast.For | ast.While, variables: Variables) -> None:
        items = self._value(node.iter if isinstance(node, ast.For) else node.test, variables)
        is_short = isinstance(node, ast.For) and isinstance(items, list) and len(items) <= MAX_ROUNDS
        self._forget(node.body, variables)
        for item in items if is_short else [UNDECIDED]:
            self._assign(node.target if isinstance(node, ast.For) else None, item, variables)
            self._round(node.body, variables)
        self._forget(node.body, variables)

    def _round(self, body: Sequence[ast.stmt], variables: Variables) -> None:
        self._block(body, variables)

    def _overridden(self, target: ast.expr, value: Any, variables: Variables) -> Any:
        """A constant's first assignment gives way to the command's value."""
        is_first = isinstance(target, ast.Name) and variables is self._globals and target.id not in variables
        return (
            self._values.get(last_name(target), value) if is_first and not self._program.parameters else value
        )

    def _assign(self, target: ast.expr | None, value: Any, variables: Variables) -> None:
        if isinstance(target, ast.Name):
            variables[target.id] = value
        elif isinstance(target, ast.Attribute) and self._value(target.value, variables) is ARGUMENTS:
            self._values[target.attr] = value
            self.changed.add(target.attr)
        elif isinstance(target, ast.Tuple | ast.List):
            fits = isinstance(value, list) and len(value) == len(target.elts)
            for place, part in enumerate(target.elts):
                self._assign(part, value[place] if fits else UNDECIDED, variables)

    def _value(self, node: ast.expr, variables: Variables) -> Any:
        if isinstance(node, ast.Constant):
            return node.value
        if isinstance(node, ast.Name):
            value = variables.get(node.id, UNDECIDED)
            return ARGUMENTS if value is UNDECIDED and node.id in ARGUMENT_NAMES else value
        if isinstance(node, ast.Attribute):
            return self._attribute(self._value(node.value, variables), node.attr)
        if isinstance(node, ast.Call):
            return self._call(node, variables)
        if isinstance(node, ast.IfExp):
            truth = truth_of(self._value(node.test, variables))
            if truth is not None:
                return self._value(node.body if truth else node.orelse, variables)
        if isinstance(node, ast.BoolOp):
            return self._either(node, variables)
        children = [child for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr)]
        if isinstance(node, ast.IfExp | ast.Lambda | ast.ListComp | ast.DictComp | ast.GeneratorExp):
            # Their own variables hide those outside.
            with self._perhaps():
                return _combined(node, [self._value(child, {}) for child in children])
        return _combined(node, [self._value(child, variables) for child in children])

    def _attribute(self, owner: Any, name: str) -> Any:
        if owner is ARGUMENTS:
            self.read.add(name)
            return self._values.get(name, UNDECIDED)
        return os.path.dirname(owner) if isinstance(owner, str) and name == "parent" else UNDECIDED

    def _either(self, node: ast.BoolOp, variables: Variables) -> Any:
        decisive, is_open = isinstance(node.op, ast.Or), False
        value = UNDECIDED
        for part in node.values:
            value = self._value(part, variables)
            if truth_of(value) is decisive:
                return decisive if is_open else value
            is_open |= truth_of(value) is None
        return UNDECIDED if is_open else value

    def _call(self, node: ast.Call, variables: Variables) -> Any:
        name = dotted_name(node.func)
        owner = self._value(node.func.value, variables) if isinstance(node.func, ast.Attribute) else None
        values = [self._value(argument, variables) for argument in node.args]
        keywords = {keyword.arg or "": self._value(keyword.value, variables) for keyword in node.keywords}
        if name in self._functions:
            return self._follow(self._functions[name], values, keywords)
        return self._result(node, owner, values, keywords)

    def _result(self, node: ast.Call, owner: Any, values: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
        """Of a call that is not followed."""
        name, last = dotted_name(node.func), last_name(node.func)
        if found := file_use(name, values, keywords):
            self._note(*found, name, node)
            return found[1] if last == "open" else UNDECIDED
        self._note_handed_on(name, keywords)
        # A bare `model.train()` only sets a mode.
        self.trains |= bool(TRAINS.search(last)) and (
            name.lower() == "trainer.train" or last != "train" or bool(values)
        )
        self._has_fetched |= bool(FETCHES.search(last)) or name.startswith("subprocess.")
        self._has_moved |= last == "chdir"
        if last in ("parse_args", "parse_known_args"):
            return ARGUMENTS if last == "parse_args" else [ARGUMENTS, UNDECIDED]
        path = owner if isinstance(owner, str) and not values else next(iter(values), None)
        if last in _EXISTS and isinstance(path, str) and is_known(path) and not self._has_moved:
            self.tested.append(path)
            return bool(path) and self._exists(path)
        return _text_of_call(name, owner, values)

    def _note_handed_on(self, call: str, keywords: Mapping[str, Any]) -> None:
        owner, _, last = call.rpartition(".")
        if last == "load_state_dict" and re.fullmatch(r"opt|.*optim.*", owner) and self._certainty == "sure":
            self.restores_optimizer = True
        for keyword, value in keywords.items():
            if isinstance(value, str) and value and is_known(value):
                self.passed.setdefault((last, keyword), []).append(value)

    def _follow(self, function: ast.FunctionDef, values: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
        self._followed[function] += 1
        if self._followed[function] > MAX_CALLS_OF_A_FUNCTION:
            return UNDECIDED
        names = [argument.arg for argument in (*function.args.args, *function.args.kwonlyargs)]
        own = {**dict.fromkeys(names, UNDECIDED), **dict(zip(names, values, strict=False)), **keywords}
        self._block(function.body, ChainMap(own, self._globals))
        return own.get("return", UNDECIDED)

    def _note(self, use: Use, path: Any, call: str, node: ast.Call) -> None:
        if not isinstance(path, str) or self._has_moved:
            path = unknown(f"the argument of {call}")
        certainty = self._certainty
        if use not in ("writes", "folder"):
            written = (other.text for other in self.uses if other.use == "writes")
            is_output = self.trains and use in ("weights", "model") and not self._exists(path)
            if is_output or any(_is_at(path, place) for place in written):
                return
            may_be_made = self._has_fetched or any(_is_at(path, place) for place in self.tested)
            if certainty == "sure" and may_be_made and not self._exists(path):
                certainty = "maybe"
        self.uses.append(FileUse(use, path, call, self._program.spot(node), certainty))


def _is_at(path: str, place: str) -> bool:
    return is_known(place) and f"{os.path.normpath(path)}/".startswith(f"{os.path.normpath(place)}/")


def is_decided(value: Any) -> bool:
    if isinstance(value, list):
        return all(map(is_decided, value))
    return is_known(value) if isinstance(value, str) else isinstance(value, int | float | bytes | None)


def truth_of(value: Any) -> bool | None:
    # A list may have been appended to.
    return bool(value) if is_decided(value) and value != [] else None


def _text(value: Any) -> str:
    return str(value) if isinstance(value, str | int) else unknown("a value that the program works out")


def _combined(node: ast.expr, parts: list[Any]) -> Any:
    """The value of an expression, from those of its parts."""
    if isinstance(node, ast.List | ast.Tuple):
        return parts
    if isinstance(node, ast.JoinedStr):
        return "".join(map(_text, parts))[:MAX_TEXT]
    if isinstance(node, ast.FormattedValue) and node.format_spec is None:
        return parts[0]
    if isinstance(node, ast.BinOp) and any(isinstance(part, str) for part in parts):
        if isinstance(node.op, ast.Add | ast.Div):
            left, right = map(_text, parts)
            return (left + right if isinstance(node.op, ast.Add) else os.path.join(left, right))[:MAX_TEXT]
    elif isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not) and truth_of(parts[0]) is not None:
        return not parts[0]
    elif isinstance(node, ast.Compare) and len(parts) == 2 and is_decided(parts):
        return _compared(node.ops[0], *parts)
    return UNDECIDED


def _compared(test: ast.cmpop, left: Any, right: Any) -> Any:
    if isinstance(test, ast.Eq | ast.Is | ast.NotEq | ast.IsNot):
        return (left == right) == isinstance(test, ast.Eq | ast.Is)
    if isinstance(test, ast.In | ast.NotIn) and isinstance(right, list) and right:
        return (left in right) == isinstance(test, ast.In)
    return UNDECIDED


def _text_of_call(name: str, owner: Any, values: Sequence[Any]) -> Any:
    last = name.rpartition(".")[2]
    if values and (name.endswith(("path.join", "osp.join")) or last == "Path"):
        return os.path.join(*map(_text, values))[:MAX_TEXT]
    subject = owner if isinstance(owner, str) else next(iter(values), None)
    if not isinstance(subject, str):
        return UNDECIDED
    if last in _KEEPS_PATH:
        return subject
    if last == "dirname":
        return os.path.dirname(subject)
    if last == "format" and subject.count("{") == subject.count("{}") == len(values):
        pieces = zip(subject.split("{}"), [*map(_text, values), ""], strict=True)
        return "".join(piece + value for piece, value in pieces)[:MAX_TEXT]
    if last in ("startswith", "endswith") and values and isinstance(values[0], str) and is_known(subject):
        return subject.startswith(values[0]) if last == "startswith" else subject.endswith(values[0])
    return UNDECIDED
