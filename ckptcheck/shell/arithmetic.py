"""The shell's integer arithmetic."""

from __future__ import annotations

import ast
import operator
import re
from collections.abc import Callable

from ckptcheck.shell.scope import Scope
from ckptcheck.shell.words import unknown

_MAX_CHARS = 500
_STEP = re.compile(r"(\+\+|--)?([A-Za-z_]\w*)(\+\+|--)?")
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)\s*([-+*/%]?)=(?!=)(.+)", re.DOTALL)


def _quotient(left: int, right: int) -> int:
    return abs(left) // abs(right) * (1 if (left < 0) == (right < 0) else -1)


_OPERATORS: dict[type, Callable[[int, int], int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: _quotient,
    ast.Mod: lambda left, right: left - right * _quotient(left, right),
    ast.Pow: lambda left, right: int(pow(left, right, 1 << 64)),
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
}


def calculate(text: str, scope: Scope) -> int | None:
    """The value, with any assignment made; None where it is not known."""
    result = None
    for part in (part.strip() for part in text.split(",")):
        step, assignment = _STEP.fullmatch(part), _ASSIGNMENT.fullmatch(part)
        if step and (sign := step[1] or step[3]):
            old, new = _value(step[2], scope), _value(f"{step[2]}{sign[0]}1", scope)
            _store(step[2], new, scope)
            result = new if step[1] else old
        elif assignment:
            name, sign, rest = assignment.groups()
            result = _value(f"{name}{sign}({rest})" if sign else rest, scope)
            _store(name, result, scope)
        else:
            result = _value(part, scope)
    return result


def _store(name: str, value: int | None, scope: Scope) -> None:
    scope.set(name, unknown(f"${name}") if value is None else str(value))


def _value(text: str, scope: Scope) -> int | None:
    if len(text) > _MAX_CHARS or not re.fullmatch(r"[\w\s()+*/%<>=!&|-]+", text, re.ASCII):
        return None
    try:
        return _evaluate(
            ast.parse(text.replace("&&", " and ").replace("||", " or ").strip(), mode="eval").body, scope
        )
    except (SyntaxError, ValueError, KeyError, ZeroDivisionError, RecursionError, MemoryError):
        return None


def _evaluate(node: ast.expr, scope: Scope) -> int:
    if isinstance(node, ast.Constant) and type(node.value) is int:
        return node.value
    if isinstance(node, ast.Name) and (text := scope.text(node.id)) is not None:
        return int(text or 0)
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
        return -_evaluate(node.operand, scope)
    if isinstance(node, ast.BinOp):
        whole = _OPERATORS[type(node.op)](_evaluate(node.left, scope), _evaluate(node.right, scope))
        return (whole + (1 << 63)) % (1 << 64) - (1 << 63)
    if isinstance(node, ast.Compare) and len(node.ops) == 1:
        sides = _evaluate(node.left, scope), _evaluate(node.comparators[0], scope)
        return int(_OPERATORS[type(node.ops[0])](*sides))
    if isinstance(node, ast.BoolOp):
        decide = all if isinstance(node.op, ast.And) else any
        return int(decide(_evaluate(value, scope) for value in node.values))
    raise ValueError("not plain arithmetic")
