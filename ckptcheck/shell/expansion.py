"""From the syntax of a word to its text."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from ckptcheck.shell.arithmetic import calculate
from ckptcheck.shell.parameters import array_key, parameter
from ckptcheck.shell.pieces import Fragment, fields, joined
from ckptcheck.shell.words import SourceSpan, Word, is_known, unknown

if TYPE_CHECKING:
    from tree_sitter import Node

    from ckptcheck.shell.evaluator import Shell

# Nodes that mean something other than their own text.
_ACTIVE = frozenset(
    {"string", "raw_string", "ansi_c_string", "simple_expansion", "expansion", "ERROR"}
    | {"command_substitution", "process_substitution", "arithmetic_expansion"}
)
_BARE_TOKENS = re.compile(r"(\\.|\$\w+|\$\{\w+\}|'[^']*'|\"[^\"$]*\")", re.DOTALL)
_PLAIN = re.compile(r"([\w./=:,+-]*)(?:\$(\w+)|\$\{(\w+)\})?", re.ASCII)
_PLAIN_VALUE = re.compile(r"[\w./=:,+-]+")
_ESCAPES = {"n": "\n", "t": "\t", "\\": "\\", "'": "'", '"': '"'}


def words(shell: Shell, nodes: Iterable[Node]) -> list[Word]:
    found = []
    for group in shell.script.grouped(nodes):
        spot = shell.script.spot(group[0], group[-1])
        source = shell.script.between(group[0].start_byte, group[-1].end_byte)
        if plain := _plain(shell, source):
            found.append(Word(plain[0], spot, plain[1]))
            continue
        for text, set_at in fields(pieces(shell, group), shell.scope, shell.disk):
            found.append(Word(text, spot, set_at))
    shell.spend(len(found))
    return found


def _plain(shell: Shell, source: str) -> tuple[str, SourceSpan | None] | None:
    """Most words are `--flag` or `--flag=$name`, and a sweep expands them thousands of times."""
    match = _PLAIN.fullmatch(source)
    name = match and (match[2] or match[3])
    if not match or not name:
        return (source, None) if match else None
    value = shell.scope.variables.get(name)
    is_plain = isinstance(value, str) and _PLAIN_VALUE.fullmatch(value) and name != "PWD"
    if not is_plain or "IFS" in shell.scope.variables:
        return None
    return f"{match[1]}{value}", shell.scope.set_at.get(name)


def text(shell: Shell, *nodes: Node) -> str:
    """One word, neither split nor matched against files."""
    return joined(pieces(shell, nodes), shell.scope)


def pieces(shell: Shell, nodes: Sequence[Node]) -> list[Fragment]:
    return _range(shell, nodes, nodes[0].start_byte, nodes[-1].end_byte, False) if nodes else []


def number(shell: Shell, nodes: Sequence[Node]) -> int | None:
    """The value of an arithmetic expression."""
    return calculate(text(shell, *nodes), shell.scope)


def assign(shell: Shell, node: Node) -> str:
    """Carry out `name=value`, in any of its forms, and return the name."""
    target, sign, *value = node.children
    name, _, index = shell.script.text(target).partition("[")
    scope, spot, appends = shell.scope, shell.script.spot(node), sign.type == "+="
    if value and value[0].type == "array":
        items = scope.array(name) if appends else {}
        for word in words(shell, [child for child in value[0].named_children if child.type != "comment"]):
            keyed = re.fullmatch(r"\[([^\]]+)\]=(.*)", word.text, re.DOTALL)
            items[keyed[1] if keyed else str(len(items))] = keyed[2] if keyed else word.text
        scope.set(name, items, spot)
    elif index:
        key = array_key(name, text(shell, *target.children[2:-1]), scope)
        items = scope.array(name)
        new = (items.get(key or "", "") if appends else "") + text(shell, *value)
        scope.set(name, unknown(f"${name}") if key is None else {**items, key: new}, spot)
    else:
        new = text(shell, *value)
        shell.scope.set(name, (scope.text(name) or "") + new if appends else new, spot)
    return name


def _range(shell: Shell, nodes: Sequence[Node], start: int, end: int, quoted: bool) -> list[Fragment]:
    found: list[Fragment] = []
    for node in _active(nodes, start, end):
        # Inside quotes, the grammar counts the white space before an expansion as part of it.
        begins = node.end_byte - len(shell.script.content[node.start_byte : node.end_byte].lstrip())
        found += _literal(shell, shell.script.between(start, begins), quoted)
        found += _expanded(shell, node, begins, quoted)
        start = node.end_byte
    return found + _literal(shell, shell.script.between(start, end), quoted)


def _active(nodes: Sequence[Node], start: int, end: int) -> Iterable[Node]:
    for node in nodes:
        if node.type in _ACTIVE and start <= node.start_byte and node.end_byte <= end:
            yield node
        elif node.child_count and node.start_byte < end and start < node.end_byte:
            yield from _active(node.children, start, end)


def _literal(shell: Shell, source: str, quoted: bool) -> list[Fragment]:
    if not source:
        return []
    if quoted:
        return [Fragment(re.sub(r'\\(?:\n|([$`"\\]))', lambda match: match[1] or "", source), "quoted")]
    found = []
    # The grammar leaves a pattern such as the one in ${path#$root} as plain text.
    for place, part in enumerate(_BARE_TOKENS.split(source)):
        if place % 2 == 0:
            found += [Fragment(part, "bare")] if part else []
        elif part.startswith("$"):
            found += parameter(part, False, shell.scope, lambda _start, _end: [], shell.sets)
        elif part != "\\\n":
            found.append(Fragment(part[1:] if part.startswith("\\") else part[1:-1], "quoted"))
    return found


def _expanded(shell: Shell, node: Node, begins: int, quoted: bool) -> list[Fragment]:
    source = shell.script.between(begins, node.end_byte)
    if node.has_error or node.type == "process_substitution":
        return [Fragment(unknown(source), "quoted")]
    if node.type == "string":
        inside = _range(shell, node.children, begins + 1, node.end_byte - 1, True)
        return inside or ([] if "@" in source else [Fragment("", "quoted")])
    if node.type == "raw_string":
        return [Fragment(source[1:-1], "quoted")]
    if node.type == "ansi_c_string":
        return [
            Fragment(
                re.sub(r"\\(.)", lambda match: _ESCAPES.get(match[1], unknown(source)), source[2:-1]),
                "quoted",
            )
        ]
    if node.type == "arithmetic_expansion":
        result = number(shell, node.children[1:-1])
        return [Fragment(unknown(source) if result is None else str(result), "quoted")]
    if node.type == "command_substitution":
        output = shell.output_of(node)
        return [Fragment(unknown(source) if output is None else output, "quoted" if quoted else "loose")]

    def operand(start: int, end: int) -> list[Fragment]:
        first, last = (begins + len(source[:place].encode()) for place in (start, end))
        return _range(shell, node.children, first, last, False)

    found = parameter(source, quoted, shell.scope, operand, shell.sets)
    shell.spend(sum(len(piece.text) for piece in found if is_known(piece.text)) >> 8)
    return found
