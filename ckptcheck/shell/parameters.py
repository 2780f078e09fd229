"""`$name`, and `${name...}` with its operators."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from fnmatch import fnmatchcase

from ckptcheck.shell.arithmetic import calculate
from ckptcheck.shell.pieces import GAP, Fragment, joined, pattern
from ckptcheck.shell.scope import MAX_VALUE_CHARS, Scope
from ckptcheck.shell.words import is_known, unknown

# Matching a pattern tries every start and end.
_MAX_MATCHED_CHARS = 400

_HEAD = re.compile(
    r"\$\{?(?P<sign>[#!](?=[\w@*]))?(?P<name>\w+|[@*#?$!-])(?:\[(?P<index>(?:[^\[\]]|\[[^\[\]]*\])*)\])?"
    r"(?P<operator>:?[-=+?]|##?|%%?|/[/#%]?|\^\^?|,,?|:)?",
    re.ASCII,
)
_ALL = ("@", "*")
_CASES: dict[str, Callable[[str], str]] = {
    "^^": str.upper,
    ",,": str.lower,
    "^": lambda text: text[:1].upper() + text[1:],
    ",": lambda text: text[:1].lower() + text[1:],
}

# Expands the characters of the expression from one place up to another.
Operand = Callable[[int, int], list[Fragment]]


def parameter(
    text: str, quoted: bool, scope: Scope, operand: Operand, is_own: Callable[[str], bool]
) -> list[Fragment]:
    """`is_own` tells a variable that the script sets on some path from one that it expects to be given."""
    head = _HEAD.match(text)
    end = len(text) - text.startswith("${")
    if not head or (head.end() < end and not head["operator"]):
        return [Fragment(unknown(text), "quoted")]
    name, operator = head["name"], head["operator"] or ""
    index = joined(operand(*head.span("index")), scope) if head["index"] else None
    values = _values(head["sign"], name, index, scope)
    if operator.lstrip(":") in ("-", "=", "+") and all(is_known(value) for value in values or ()):
        is_set = values is not None and (any(values) or not operator.startswith(":"))
        if is_set == operator.endswith("+"):
            given = operand(head.end(), end)
            if operator.endswith("="):
                scope.set(name, joined(given, scope))
            return _operand_pieces(given, quoted, scope)
        if operator.endswith("+"):
            values = []
    elif values is None:
        values = [] if is_own(name) and "?" not in operator else [unknown(f"${name}")]
    elif operator.endswith("+"):
        values = [unknown(text)]
    elif operator and operator.lstrip(":") not in ("-", "=", "?"):
        if operator == ":":
            # A slice of the arguments counts from `$0`.
            listed = [scope.name, *values] if name in _ALL else values
            bounds = joined(operand(head.end(), len(text) - 1), scope)
            edited = _sliced(listed, _is_list(name, index), bounds, scope)
        else:
            edited = _edited(values, operator, text, head.end(), scope, operand)
        values = [unknown(text)] if edited is None else edited
    return _pieces(values or [], name, index, quoted, scope)


def array_key(name: str, index: str, scope: Scope) -> str | None:
    if name in scope.associative:
        return index if is_known(index) else None
    number = calculate(index, scope)
    return None if number is None else str(number if number >= 0 else len(scope.array(name)) + number)


def _is_list(name: str, index: str | None) -> bool:
    return name in _ALL or index in _ALL


def _values(sign: str | None, name: str, index: str | None, scope: Scope) -> list[str] | None:
    """None for a variable that is not set."""
    if _is_list(name, index):
        return _list_values(sign, name, scope)
    value = scope.get(name)
    is_unknown = isinstance(value, str) and not is_known(value)
    key = "0" if index is None else array_key(name, index, scope)
    if key is None or (is_unknown and (sign or index)):
        subscript = f"[{index}]" if index else ""
        return [unknown("${" + (sign or "") + name + subscript + "}")]
    text = scope.array(name).get(key)
    if sign == "!" and text:
        text = scope.text(text)
    if sign == "#":
        return [str(len(text or ""))]
    return None if text is None else [text]


def _list_values(sign: str | None, name: str, scope: Scope) -> list[str] | None:
    value = scope.get(name)
    items: Mapping[str, str] = scope.array(name)
    if sign and isinstance(value, str) and not is_known(value):
        return [value]
    if sign == "#":
        return [str(len(items))]
    if value is None:
        return None
    return list(items if sign else items.values())


def _pieces(values: list[str], name: str, index: str | None, quoted: bool, scope: Scope) -> list[Fragment]:
    set_at = scope.set_at.get(name)
    if quoted and "@" not in (name, index):
        return [Fragment((scope.text("IFS") or " ")[:1].join(values), "quoted", set_at)]
    pieces = [p for value in values for p in (GAP, Fragment(value, "quoted" if quoted else "loose", set_at))]
    return pieces[1:]


def _operand_pieces(given: list[Fragment], quoted: bool, scope: Scope) -> list[Fragment]:
    if quoted:
        return [piece if piece.kind == "gap" else piece._replace(kind="quoted") for piece in given]
    if given and given[0].text.startswith("~"):
        return [Fragment(joined(given, scope), "loose")]
    return [piece._replace(kind="loose") if piece.kind == "bare" else piece for piece in given]


def _sliced(values: list[str], is_list: bool, bounds: str, scope: Scope) -> list[str] | None:
    """`bounds` is `offset` or `offset:length`."""
    results = [calculate(part.strip() or "0", scope) for part in bounds.split(":")]
    numbers = [number for number in results if number is not None]
    if len(numbers) < len(results):
        return None
    rest, length = slice(numbers[0], None), slice(numbers[1] if numbers[1:] else None)
    if is_list:
        return values[rest][length]
    if not all(map(is_known, values)):
        return None
    return [value[rest][length] for value in values]


def _edited(
    values: list[str], operator: str, text: str, start: int, scope: Scope, operand: Operand
) -> list[str] | None:
    end = len(text) - 1
    if not all(is_known(value) and len(value) <= _MAX_MATCHED_CHARS for value in values):
        return None
    if operator in _CASES:
        return [_CASES[operator](value) for value in values]
    slash = re.compile(r"(?<!\\)/").search(text, start, end) if operator.startswith("/") else None
    wanted = pattern(operand(start, slash.start() if slash else end))
    replacement = joined(operand(slash.end(), end), scope) if slash else ""
    if not is_known(wanted) or len(replacement) * _MAX_MATCHED_CHARS > MAX_VALUE_CHARS * 16:
        return None
    return [_replaced(value, operator, wanted, replacement) for value in values]


def _replaced(value: str, operator: str, wanted: str, replacement: str) -> str:
    cuts = range(len(value) + 1)
    if operator in ("#", "##", "/#"):
        ends = [cut for cut in cuts if fnmatchcase(value[:cut], wanted)]
        return replacement + value[ends[0 if operator == "#" else -1] :] if ends else value
    if operator in ("%", "%%", "/%"):
        starts = [cut for cut in cuts if fnmatchcase(value[cut:], wanted)]
        return value[: starts[-1 if operator == "%" else 0]] + replacement if starts else value
    if wanted and not re.search(r"[*?\[]", wanted):
        return value.replace(wanted, replacement, -1 if operator == "//" else 1)
    for start in cuts:
        if not fnmatchcase(value[start:], wanted + "*"):
            continue
        end = next(
            (cut for cut in reversed(cuts[start + 1 :]) if fnmatchcase(value[start:cut], wanted)), None
        )
        if end is not None:
            rest = _replaced(value[end:], operator, wanted, replacement) if operator == "//" else value[end:]
            return value[:start] + replacement + rest
    return value
