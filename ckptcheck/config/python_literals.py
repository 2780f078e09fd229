"""The values that a Python file assigns, worked out from its syntax tree. Nothing in it is executed."""

from __future__ import annotations

import ast
import operator
import warnings
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from ckptcheck.config.tree import MISSING, Keys
from ckptcheck.records.errors import CannotCheck, over_limit

# Values and characters, counted each time that a name repeats them.
MAX_VALUES = 2_000_000
MAX_BITS = 256

_OPERATORS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
}
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


def parse(text: str, name: object) -> ast.Module:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.parse(text)
    except SyntaxError as error:
        raise CannotCheck(f"{name} is not valid Python: {error.msg} (line {error.lineno})") from None
    except (ValueError, RecursionError, MemoryError):
        raise CannotCheck(f"{name} cannot be read as Python") from None


def defines_code(tree: ast.Module) -> bool:
    return any(isinstance(statement, _DEFINITIONS) for statement in tree.body)


def key_lines(tree: ast.Module) -> dict[Keys, int]:
    """Counted from 0."""

    def below(keys: Keys, node: ast.expr) -> Iterator[tuple[Keys, int]]:
        yield keys, node.lineno - 1
        if isinstance(node, ast.Call):
            for keyword in node.keywords:
                yield from below((*keys, keyword.arg or ""), keyword.value)
        elif isinstance(node, ast.Dict):
            for key, value in zip(node.keys, node.values, strict=True):
                if isinstance(key, ast.Constant):
                    yield from below((*keys, str(key.value)), value)

    return {
        keys: line
        for statement in tree.body
        if isinstance(statement, ast.Assign) and isinstance(target := statement.targets[0], ast.Name)
        for keys, line in below((target.id,), statement.value)
    }


def merge(table: dict[Any, Any], other: Mapping[Any, Any]) -> None:
    """As MMEngine does: tables are joined, unless the new one says `_delete_`."""
    for key, value in other.items():
        if isinstance(value, dict):
            if value.get("_delete_") is True or not isinstance(table.get(key), dict):
                table[key] = {}
            merge(table[key], value)
        elif key != "_delete_":
            table[key] = value


class Assignments:
    """A value that only running could tell is `MISSING`, and so is one that other code may have changed."""

    def __init__(self, name: object) -> None:
        self.names: dict[str, Any] = {}
        self._name = name
        self._imported: set[str] = set()
        self._room = MAX_VALUES

    def follow(self, statement: ast.stmt) -> None:
        if isinstance(statement, ast.Assign):
            value = self.value(statement.value)
            for target in statement.targets:
                self._assign(target, value)
        elif isinstance(statement, ast.AnnAssign) and statement.value:
            self._assign(statement.target, self.value(statement.value))
        elif isinstance(statement, ast.AugAssign):
            sides = self.value(statement.target), self.value(statement.value)
            self._assign(statement.target, self._calculated(statement.op, *sides))
        elif isinstance(statement, ast.Import | ast.ImportFrom):
            self._imported.update(alias.asname or alias.name.partition(".")[0] for alias in statement.names)
        elif not (isinstance(statement, _DEFINITIONS) or self._updated(statement)):
            self._open_what_it_changes(statement)

    def value(self, node: ast.expr) -> Any:
        """A table is the one that its name holds, as in Python, so that a later change reaches both."""
        match node:
            case ast.Constant(value=str() | int() | float() | None):
                return node.value
            case ast.Name() | ast.Attribute() | ast.Subscript():
                return self._counted(self._found(node))
            case ast.List() | ast.Tuple():
                return [self.value(item) for item in node.elts]
            case ast.Dict():
                return self._table([key and self.value(key) for key in node.keys], node.values)
            case ast.Set(elts=[ast.Set() as inner, *_]):
                return self.value(inner.elts[0])  # MMEngine's {{_base_.name}}
            case ast.UnaryOp(op=ast.USub()):
                return self._calculated(ast.Sub(), 0, self.value(node.operand))
            case ast.BinOp():
                return self._calculated(node.op, self.value(node.left), self.value(node.right))
            case ast.JoinedStr():
                return self._joined(node)
            case ast.FormattedValue():
                return self._formatted(node)
            case ast.Call():
                return self._called(node)
        return MISSING

    def _joined(self, node: ast.JoinedStr) -> str:
        parts = [self.value(part) for part in node.values]
        return MISSING if MISSING in parts else "".join(map(str, parts))

    def _formatted(self, node: ast.FormattedValue) -> Any:
        """A part of an f-string, if it is one plain value with no conversion or format."""
        if node.conversion >= 0 or node.format_spec is not None:
            return MISSING
        part = self.value(node.value)
        return MISSING if isinstance(part, list | dict) else part

    def _called(self, node: ast.Call) -> Any:
        """Only `dict` and `len` are worked out."""
        if _is_name(node.func, "dict") and not node.args:
            return self._table([each.arg for each in node.keywords], [each.value for each in node.keywords])
        if _is_name(node.func, "len") and len(node.args) == 1:
            items = self.value(node.args[0])
            if isinstance(items, list | dict) and MISSING not in items:
                return len(items)
        return MISSING

    def _found(self, node: ast.expr) -> Any:
        if isinstance(node, ast.Name):
            # A class stands for its name.
            is_class = node.id in self._imported and node.id[0].isupper() and not node.id.isupper()
            return self.names.get(node.id, node.id if is_class else MISSING)
        holder, key = self._place(node)
        try:
            return holder[key] if isinstance(holder, dict | list) else MISSING
        except (KeyError, IndexError, TypeError):
            return MISSING

    def _place(self, node: ast.expr) -> tuple[Any, Any]:
        if isinstance(node, ast.Name):
            return self.names, node.id
        if isinstance(node, ast.Attribute):
            return self._found(node.value), node.attr
        if isinstance(node, ast.Subscript):
            return self._found(node.value), self.value(node.slice)
        return None, None

    def _assign(self, target: ast.expr, value: Any) -> None:
        if isinstance(target, ast.Tuple | ast.List):
            fits = isinstance(value, list) and len(value) == len(target.elts)
            for place, inner in enumerate(target.elts):
                self._assign(inner, value[place] if fits else MISSING)
            return
        holder, key = self._place(target)
        is_item = isinstance(holder, list) and type(key) is int and -len(holder) <= key < len(holder)
        if is_item or (isinstance(holder, dict) and isinstance(key, str | int) and key != MISSING):
            holder[key] = value
        elif isinstance(target, ast.Attribute | ast.Subscript) and isinstance(holder, dict | list):
            self._assign(target.value, MISSING)

    def _updated(self, statement: ast.stmt) -> bool:
        call = statement.value if isinstance(statement, ast.Expr) else None
        if not (isinstance(call, ast.Call) and isinstance(call.func, ast.Attribute)):
            return False
        table = self._found(call.func.value)
        if call.func.attr != "update" or not isinstance(table, dict):
            return False
        named = self._table([each.arg for each in call.keywords], [each.value for each in call.keywords])
        others = [*map(self.value, call.args), named]
        if not all(isinstance(other, dict) for other in others):
            return False
        for other in others:
            # The tables of a base are MMEngine's own, whose `update` joins deeply.
            if any(_is_name(node, "_base_") for node in ast.walk(call.func)):
                merge(table, other)
            else:
                table.update(other)
        return True

    def _open_what_it_changes(self, statement: ast.stmt) -> None:
        for node in ast.walk(statement):
            if isinstance(node, ast.Name | ast.Attribute | ast.Subscript):
                if not isinstance(node.ctx, ast.Load):
                    self._assign(node, MISSING)
            elif isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
                owner = node.func.value
                if isinstance(self._found(owner), dict | list):
                    self._assign(owner, MISSING)

    def _table(self, keys: list[Any], values: list[ast.expr]) -> Any:
        table: dict[Any, Any] = {}
        for key, node in zip(keys, values, strict=True):
            value = self.value(node)
            if key is None and isinstance(value, dict):
                table.update(value)
            elif isinstance(key, str | int) and key != MISSING:
                table[key] = value
            else:
                return MISSING
        return table

    def _calculated(self, sign: ast.operator, left: Any, right: Any) -> Any:
        if type(sign) not in _OPERATORS or MISSING in (left, right):
            return MISSING
        if isinstance(sign, ast.Mult) and isinstance(left, list | str) and type(right) is int:
            self._spend(max(right, 0) * _size(left, self._room))
            return left * max(right, 0)
        if isinstance(sign, ast.Add) and isinstance(left, list | str) and type(left) is type(right):
            return operator.add(left, right)
        if not all(isinstance(side, int | float) for side in (left, right)):
            return MISSING
        if isinstance(sign, ast.Pow) and abs(right) > MAX_BITS:
            return MISSING
        try:
            result = _OPERATORS[type(sign)](left, right)
        except ArithmeticError:
            return MISSING
        is_plain = isinstance(result, float) or (isinstance(result, int) and result.bit_length() <= MAX_BITS)
        return result if is_plain else MISSING

    def copy_of(self, value: Any) -> Any:
        """Without shared parts. Later assignments can make a value far larger than any that was counted."""
        self._spend(len(value) if isinstance(value, str) else 1)
        if isinstance(value, dict):
            return {key: self.copy_of(inner) for key, inner in value.items()}
        return [self.copy_of(item) for item in value] if isinstance(value, list) else value

    def _counted(self, value: Any) -> Any:
        self._spend(_size(value, self._room))
        return value

    def _spend(self, values: int) -> None:
        self._room -= values
        if self._room < 0:
            raise over_limit(self._name, "values once its names are expanded", MAX_VALUES)


def _size(value: Any, most: int) -> int:
    size, waiting = 0, [value]
    while waiting and size <= most:
        item = waiting.pop()
        size += 1 + (len(item) if isinstance(item, str | list | dict) else 0)
        if isinstance(item, list | dict):
            waiting += item.values() if isinstance(item, dict) else item
    return size


def _is_name(node: ast.AST, name: str) -> bool:
    return isinstance(node, ast.Name) and node.id == name
