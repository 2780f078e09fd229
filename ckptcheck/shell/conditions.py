"""`test`, `[ ]` and `[[ ]]`. The answer is None where only running could tell."""

from __future__ import annotations

import operator
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING

from ckptcheck.shell import expansion
from ckptcheck.shell.disk import resolve
from ckptcheck.shell.pieces import joined, main_source, pattern
from ckptcheck.shell.words import Word, is_known, known_start, spelled, unknown

if TYPE_CHECKING:
    from tree_sitter import Node

    from ckptcheck.shell.evaluator import Shell

Truth = bool | None

_GROUPS = ("binary_expression", "unary_expression", "parenthesized_expression")
_FILE_TESTS: dict[str, Callable[[str], bool]] = {
    **dict.fromkeys(("-e", "-r", "-w", "-x"), os.path.exists),
    "-f": os.path.isfile,
    "-d": os.path.isdir,
    "-s": lambda path: os.path.getsize(path) > 0,
}
_ORDERS = {"-eq": operator.eq, "-ne": operator.ne, "-lt": operator.lt}
_ORDERS |= {"-le": operator.le, "-gt": operator.gt, "-ge": operator.ge}


def negated(truth: Truth) -> Truth:
    return None if truth is None else not truth


def any_of(truths: Iterable[Truth]) -> Truth:
    every = list(truths)
    return True if True in every else None if None in every else False


def matches(text: str, wanted: str) -> Truth:
    if wanted == "*":
        return True
    if not is_known(text + wanted) or re.search(r"[?*+@!]\(", wanted):
        return None
    return fnmatchcase(text, wanted)


def bracket_test(shell: Shell, node: Node) -> Truth:
    opening, inside = node.children[0].type, node.children[1:-1]
    if opening == "((":
        result = expansion.number(shell, inside)
        return None if result is None else result != 0
    terms: list[Word] = []
    for group in shell.script.grouped(_leaves(inside)):
        pieces = expansion.pieces(shell, group)
        is_pattern = opening == "[[" and bool(terms) and terms[-1].text in ("=", "==", "!=")
        text = pattern(pieces) if is_pattern else joined(pieces, shell.scope)
        terms.append(Word(text, shell.script.spot(group[0], group[-1]), main_source(pieces)))
    return None if node.has_error else test(shell, terms, patterns=opening == "[[")


def test(shell: Shell, terms: Sequence[Word], patterns: bool = False) -> Truth:
    texts = [term.text for term in terms]
    for joiners, is_or in ((("||", "-o"), True), (("&&", "-a"), False)):
        depth = 0
        for place, text in enumerate(texts[:-1]):
            depth += (text == "(") - (text == ")")
            if place and not depth and text in joiners:
                sides = [test(shell, side, patterns) for side in (terms[:place], terms[place + 1 :])]
                return any_of(sides) if is_or else negated(any_of(map(negated, sides)))
    if len(texts) > 1 and texts[0] == "!":
        return negated(test(shell, terms[1:], patterns))
    if len(texts) > 2 and (texts[0], texts[-1]) == ("(", ")"):
        return test(shell, terms[1:-1], patterns)
    if len(texts) == 3:
        return _comparison(shell, texts[0], texts[1], texts[2], patterns)
    if len(texts) == 2 and texts[0] in _FILE_TESTS:
        return _file_test(shell, texts[0], terms[1])
    if len(texts) == 1 or (len(texts) == 2 and texts[0] in ("-n", "-z")):
        filled = _is_filled(shell, texts[-1])
        return negated(filled) if texts[0] == "-z" and len(texts) == 2 else filled
    return None


def _leaves(nodes: Iterable[Node]) -> Iterator[Node]:
    for node in nodes:
        if node.type in _GROUPS:
            yield from _leaves(node.children)
        else:
            yield node


def _is_filled(shell: Shell, text: str) -> Truth:
    if is_known(text) or known_start(text):
        return bool(text)
    # Asking whether a variable was given is how a script supplies its default.
    name = spelled(text).removeprefix("$")
    is_variable = text == unknown(f"${name}") and re.fullmatch(r"\w+", name)
    return False if is_variable and shell.scope.get(name) is None else None


def _comparison(shell: Shell, left: str, sign: str, right: str, patterns: bool) -> Truth:
    if sign in ("=", "==", "!="):
        left = "" if _is_filled(shell, left) is False else left
        same = matches(left, right) if patterns else left == right if is_known(left + right) else None
        return negated(same) if sign == "!=" else same
    # Without repeats, a pattern means the same to Python and is quick to match.
    if sign == "=~" and is_known(left) and re.fullmatch(r"\^?([\w|/-]+|\([\w|/-]+\))\$?", right):
        return re.search(right, left) is not None
    if sign in _ORDERS and all(re.fullmatch(r"-?[0-9]{1,18}", side.strip()) for side in (left, right)):
        return bool(_ORDERS[sign](int(left), int(right)))
    return None


def _file_test(shell: Shell, sign: str, term: Word) -> Truth:
    if not term.text:
        return False
    path = resolve(shell.scope.folder, term.text)
    found = shell.disk.find(path)
    if found.state == "absent":
        shell.last_absent = (term, path)
        return False
    if found.state == "present":
        return bool(_FILE_TESTS[sign](found.path))
    if found.state == "empty":
        return sign != "-f"
    return True if found.state == "coming" and found.exact else None
