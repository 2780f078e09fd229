"""What the syntax tree of a Python program says, whatever its arguments. Nothing in it is run."""

from __future__ import annotations

import ast
import os
import warnings
from collections.abc import Iterator
from functools import cached_property
from itertools import accumulate
from typing import Any, NamedTuple

from ckptcheck.files.text import read_text
from ckptcheck.records.errors import CannotCheck
from ckptcheck.records.source import Source
from ckptcheck.shell.disk import shown
from ckptcheck.shell.words import SourceSpan

MAX_PROGRAM_BYTES = 1 << 20
# Stands for a value that only running could tell.
UNDECIDED: Any = object()
# What the parsed arguments are usually called.
ARGUMENT_NAMES = ("args", "opt", "opts", "FLAGS")

_SWITCHES = {"store_true": False, "store_false": True}
_SAVED_SETTINGS = frozenset(
    ["args", "model_args", "config", "cfg", "opt", "hparams", "hyper_parameters", "params", "hps"]
)


class Parameter(NamedTuple):
    """One `add_argument`. A positional one has no flags."""

    dest: str
    flags: tuple[str, ...]
    default: Any
    is_switch: bool
    spot: SourceSpan


class Program:
    """An empty one stands for a program that is not at hand."""

    def __init__(self, path: str = "", text: str = "") -> None:
        self.path = path
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            self.tree = ast.parse(text)
        self._content = text.encode("utf-8", "replace")
        self.nodes = list(ast.walk(self.tree))
        self._calls = [node for node in self.nodes if isinstance(node, ast.Call)]

    @cached_property
    def names(self) -> frozenset[str]:
        """Of the variables, attributes and keyword arguments that it uses. An import alone is no use."""
        named = (ast.Name, ast.Attribute)
        keywords = (keyword.arg for call in self._calls for keyword in call.keywords if keyword.arg)
        return frozenset([*(last_name(node) for node in self.nodes if isinstance(node, named)), *keywords])

    @cached_property
    def texts(self) -> frozenset[str]:
        constants = (node.value for node in self.nodes if isinstance(node, ast.Constant))
        return frozenset(value.lower() for value in constants if isinstance(value, str))

    @cached_property
    def imported(self) -> dict[str, str]:
        """For each name that it imports, the package."""
        found = {}
        for node in self.nodes:
            if isinstance(node, ast.Import | ast.ImportFrom):
                for alias in node.names:
                    module = getattr(node, "module", None) or alias.name
                    found[alias.asname or alias.name.partition(".")[0]] = module.partition(".")[0]
        return found

    @cached_property
    def functions(self) -> list[ast.FunctionDef]:
        return [node for node in self.nodes if isinstance(node, ast.FunctionDef)]

    @cached_property
    def shared_names(self) -> frozenset[str]:
        """The variables that a function may assign from afar."""
        declared = (node for node in self.nodes if isinstance(node, ast.Global | ast.Nonlocal))
        return frozenset(name for node in declared for name in node.names)

    @cached_property
    def changes_vars(self) -> bool:
        """Whether it does more with what `vars` gives than hand it to a call."""
        handed = {id(v) for call in self._calls for v in (*call.args, *(k.value for k in call.keywords))}
        return any(id(call) not in handed for call in self.calls("vars"))

    def calls(self, name: str) -> Iterator[ast.Call]:
        return (call for call in self._calls if last_name(call.func) == name)

    @cached_property
    def loads_leniently(self) -> bool:
        """Whether it passes `strict=False`, resizes, or compares shapes."""
        strict = (
            keyword.value for call in self._calls for keyword in call.keywords if keyword.arg == "strict"
        )
        tests = (node for node in self.nodes if isinstance(node, ast.Compare))
        return (
            any(literal(value) is not True for value in strict)
            or any(call.args[1:] and literal(call.args[1]) is False for call in self.calls("load_state_dict"))
            or any("resize_" in name or "interpolate_pos" in name for name in self.names)
            or any(last_name(test.left) == "shape" for test in tests)
        )

    @property
    def loads_strictly(self) -> bool:
        return "load_state_dict" in self.names and not self.loads_leniently

    @cached_property
    def reads_saved_settings(self) -> bool:
        """As in `checkpoint["args"]`, from which it may build its model."""
        # An optimizer's groups have their `params` too.
        items = (
            n for n in self.nodes if isinstance(n, ast.Subscript) and "group" not in ast.unparse(n.value)
        )
        keys = (literal(item.slice) for item in items if isinstance(item.ctx, ast.Load))
        return any(isinstance(key, str) and key in _SAVED_SETTINGS for key in keys)

    @cached_property
    def replaces_defaults(self) -> bool:
        """Whether any argument may get another value than its flag or `add_argument` gives it."""
        changed = [call.args[0] for call in self.calls("setattr") if call.args]
        changed += [
            node.value for node in self.nodes if isinstance(node, ast.Attribute) and node.attr == "__dict__"
        ]
        return (
            any(last_name(owner) in ARGUMENT_NAMES for owner in changed)
            or any(keyword.arg is None for call in self.calls("set_defaults") for keyword in call.keywords)
            or not self.names.isdisjoint(("namespace", "fromfile_prefix_chars"))
        )

    @cached_property
    def parameters(self) -> dict[str, Parameter]:
        found: dict[str, Parameter] = {}
        for call in sorted(self.calls("add_argument"), key=lambda call: call.lineno):
            if parameter := self._parameter(call):
                # Two sub-commands, or `--x` and `--no-x`, may each give a default.
                if earlier := found.get(parameter.dest):
                    parameter = parameter._replace(flags=earlier.flags + parameter.flags, default=UNDECIDED)
                found[parameter.dest] = parameter
        for keyword in (keyword for call in self.calls("set_defaults") for keyword in call.keywords):
            if keyword.arg in found:
                found[keyword.arg] = found[keyword.arg]._replace(default=UNDECIDED)
        return found

    @cached_property
    def constants(self) -> dict[str, Parameter]:
        """The literals that its top level assigns, as parameters."""
        found: dict[str, Parameter] = {}
        for node in self.tree.body:
            if isinstance(node, ast.Assign) and isinstance(name := node.targets[0], ast.Name):
                parameter = Parameter(name.id, (f"--{name.id}",), literal(node.value), False, self.spot(node))
                found.setdefault(name.id, parameter)
        return {name: one for name, one in found.items() if one.default is not UNDECIDED}

    def spot(self, node: ast.expr | ast.stmt) -> SourceSpan:
        starts = self._line_starts
        end = starts[(node.end_lineno or node.lineno) - 1] + (node.end_col_offset or 0)
        return SourceSpan(shown(self.path), self._content, starts[node.lineno - 1] + node.col_offset, end)

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *accumulate(len(line) + 1 for line in self._content.split(b"\n"))]

    def _parameter(self, call: ast.Call) -> Parameter | None:
        names = [name for name in map(literal, call.args) if isinstance(name, str)]
        if not names:
            return None
        stated = {keyword.arg: literal(keyword.value) for keyword in call.keywords}
        flags = tuple(name for name in names if name.startswith("-"))
        longest = next((flag for flag in flags if flag.startswith("--")), names[0])
        dest = (
            stated["dest"] if isinstance(stated.get("dest"), str) else longest.lstrip("-").replace("-", "_")
        )
        action = str(stated.get("action"))
        default = stated.get("default", _SWITCHES.get(action))
        return Parameter(dest, flags, default, action == "store_true", self.spot(call))


def read_program(path: str) -> Program:
    """Raises CannotCheck for a file that is there and cannot be parsed."""
    if not (path.endswith(".py") and os.path.isfile(path)):
        return Program()
    try:
        return Program(path, read_text(Source(shown(path)), MAX_PROGRAM_BYTES))
    except (SyntaxError, ValueError, RecursionError, MemoryError, OSError) as error:
        raise CannotCheck(f"{shown(path)} cannot be read as Python: {error}") from None


def last_name(node: ast.AST) -> str:
    if isinstance(node, ast.Attribute):
        return node.attr
    return node.id if isinstance(node, ast.Name) else ""


def dotted_name(node: ast.expr) -> str:
    return f"{dotted_name(node.value)}.{node.attr}" if isinstance(node, ast.Attribute) else last_name(node)


def literal(node: ast.expr) -> Any:
    try:
        return ast.literal_eval(node)
    except (ValueError, TypeError, RecursionError):
        return UNDECIDED
