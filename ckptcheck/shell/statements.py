"""Lists, branches and loops."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

from ckptcheck.shell import expansion
from ckptcheck.shell.conditions import Truth, any_of, bracket_test, matches, negated
from ckptcheck.shell.disk import Change, resolve
from ckptcheck.shell.evaluator import Leave, Shell
from ckptcheck.shell.here_documents import given_by
from ckptcheck.shell.pieces import pattern
from ckptcheck.shell.simple_commands import declaration, simple_command
from ckptcheck.shell.words import Word, is_known, unknown

if TYPE_CHECKING:
    from tree_sitter import Node

MAX_ROUNDS = 256

_STRAY_FLAG = re.compile(rb"--[A-Za-z]")
_ASSIGNED = re.compile(r"([A-Za-z_]\w*)(?:\+?=|\+\+|--)")


def statement(shell: Shell, node: Node) -> Truth:
    if _STRAY_FLAG.match(shell.script.content, node.start_byte) and node.type != "program":
        if not shell.script.root.has_error:
            shell.observer.stray(shell.script.spot(node))
        return None
    handler = _HANDLERS.get(node.type)
    return handler(shell, node) if handler else None


def _block(shell: Shell, node: Node) -> Truth:
    if node.child_count and node.children[0].type == "((":
        return bracket_test(shell, node)
    return shell.run(node.children)


def _unreadable(shell: Shell, node: Node) -> Truth:
    shell.either(shell.script.spot(node), [lambda: shell.run(node.children), lambda: None])
    return None


def _subshell(shell: Shell, node: Node) -> Truth:
    with shell.subshell():
        return shell.run(node.children)
    return None


def _assignment(shell: Shell, node: Node) -> Truth:
    expansion.assign(shell, node)
    return True


def _function(shell: Shell, node: Node) -> Truth:
    name, body = node.child_by_field_name("name"), node.child_by_field_name("body")
    if name and body:
        shell.scope.functions[shell.script.text(name)] = (shell.script, body)
    return True


def _continued(shell: Shell, node: Node, extra: Sequence[Node]) -> Truth:
    """A statement whose last command has more arguments after a redirection."""
    if node.type == "command":
        return simple_command(shell, node, extra)
    if node.type == "list":
        return _list(shell, node, extra)
    return _pipeline(shell, node, extra) if node.type == "pipeline" else statement(shell, node)


def _list(shell: Shell, node: Node, extra: Sequence[Node] = ()) -> Truth:
    # The tree of a long chain is as deep as the chain is long.
    links = []
    while node.type == "list":
        parts = [child for child in node.children if child.type != "comment"]
        links.append((parts[1].type == "&&", parts[-1]))
        node = parts[0]
    shell.last_absent = None
    succeeded = statement(shell, node)
    for place, (is_and, right) in reversed(list(enumerate(links))):
        follow = partial(_continued, shell, right, () if place else extra)
        if succeeded is None:
            shell.either(shell.script.spot(node), [follow, lambda: None])
        elif succeeded == is_and:
            succeeded = follow()
    return succeeded


def _pipeline(shell: Shell, node: Node, extra: Sequence[Node] = ()) -> Truth:
    succeeded: Truth = None
    for part in node.named_children:
        with shell.subshell():
            succeeded = _continued(shell, part, extra if part == node.named_children[-1] else ())
    shell.write(None)
    return succeeded


def _redirected(shell: Shell, node: Node) -> Truth:
    body = node.child_by_field_name("body")
    redirects = [child for child in node.named_children if child != body]
    heredocs = [redirect for redirect in redirects if redirect.type == "heredoc_redirect"]
    redirects += [child for heredoc in heredocs for child in heredoc.named_children]
    texts = [given_by(shell, r) for r in redirects if r.type in ("heredoc_redirect", "herestring_redirect")]
    text = texts[-1] if texts else None
    copied = text if body and shell.script.text(body) == "cat" else None
    output = shell.output
    extra = []
    for redirect in redirects:
        if redirect.type == "file_redirect":
            extra += _redirect_to_file(shell, node, redirect, copied)
    try:
        if copied:
            shell.write(copied.text)
        with shell.reading(text):
            succeeded = _continued(shell, body, extra) if body and not copied else True
    finally:
        shell.output = output
    for heredoc in heredocs:
        if not any(child.type == "||" for child in heredoc.children):
            with shell.reading(copied):
                shell.run(child for child in heredoc.named_children if child.type in _HANDLERS)
    return succeeded


def _redirect_to_file(shell: Shell, node: Node, redirect: Node, copied: Word | None) -> list[Node]:
    """Records what is written. Gives the words after the file's name, which belong to the command."""
    target, *rest = [*shell.script.grouped(redirect.children_by_field_name("destination"))] or [[]]
    sign = shell.script.text(redirect).lstrip("1&")
    if sign.startswith(">"):
        shell.output = None
        path = resolve(shell.scope.folder, expansion.text(shell, *target))
        if is_known(path) and not sign.startswith(">&"):
            shell.disk.record(path, Change("write", shell.script.spot(node)), not shell.depends_on)
            shell.written.pop(path, None)
            if copied and not sign.startswith(">>"):
                shell.written[path] = copied
    return [part for group in rest for part in group]


def _if(shell: Shell, node: Node) -> Truth:
    clauses = [child for child in node.children if child.type in ("elif_clause", "else_clause")]
    return _clauses(shell, [node, *clauses])


def _clauses(shell: Shell, clauses: Sequence[Node]) -> Truth:
    if not clauses:
        return True
    parts = [child for child in clauses[0].children if child not in clauses]
    then = next((place for place, child in enumerate(parts) if child.type == "then"), 0)
    holds = shell.decide(parts[:then]) if then else True
    if holds is None:
        branches = [partial(shell.run, parts[then:]), partial(_clauses, shell, clauses[1:])]
        shell.either(shell.script.spot(clauses[0]), branches)
        return None if shell.deciding else True
    return shell.run(parts[then:]) if holds else _clauses(shell, clauses[1:])


def _case(shell: Shell, node: Node) -> Truth:
    value = expansion.text(shell, *node.children_by_field_name("value"))
    items = [child for child in node.children if child.type == "case_item"]
    branches: list[Callable[[], object]] = []
    for place, item in enumerate(items):
        wanted = shell.script.grouped(item.children_by_field_name("value"))
        holds = any_of(matches(value, pattern(expansion.pieces(shell, group))) for group in wanted)
        if holds is not False:
            branches.append(partial(_case_items, shell, items[place:]))
        if holds:
            break
    else:
        branches.append(lambda: None)
    if len(branches) == 1:
        branches[0]()
    else:
        shell.either(shell.script.spot(node), branches)
    return None if shell.deciding else True


def _case_items(shell: Shell, items: Sequence[Node]) -> None:
    for item in items:
        shell.run(child for child in item.children if child.type in _HANDLERS)
        if item.children[-1].type != ";&":
            return


def _for(shell: Shell, node: Node) -> Truth:
    name = "".join(shell.script.text(child) for child in node.children_by_field_name("variable"))
    if any(child.is_error for child in node.children):
        values = [unknown(f"${name}")]
    elif any(child.type == "in" for child in node.children):
        values = [word.text for word in expansion.words(shell, node.children_by_field_name("value"))]
    else:
        values = list(shell.scope.arguments)

    def rounds() -> Iterator[Truth]:
        for value in values:
            shell.scope.set(name, value, shell.script.spot(node).narrowed(value))
            yield True

    return _loop(shell, node, rounds())


def _counting(shell: Shell, node: Node) -> Truth:
    def rounds() -> Iterator[Truth]:
        expansion.number(shell, node.children_by_field_name("initializer"))
        condition = node.children_by_field_name("condition")
        while (holds := expansion.number(shell, condition) if condition else 1) != 0:
            yield None if holds is None else True
            expansion.number(shell, node.children_by_field_name("update"))

    return _loop(shell, node, rounds())


def _while(shell: Shell, node: Node) -> Truth:
    def rounds() -> Iterator[Truth]:
        condition, ends_on = node.children_by_field_name("condition"), node.children[0].type == "until"
        before = None
        while (holds := shell.decide(condition)) != ends_on:
            now = (dict(shell.scope.variables), shell.scope.arguments)
            # A round that changes nothing waits for something outside the script.
            if now == before:
                return
            before = now
            yield None if holds is None else True

    return _loop(shell, node, rounds())


def _loop(shell: Shell, node: Node, rounds: Iterable[Truth]) -> Truth:
    """A round of None is the last that is followed: how many more there are is not known."""
    body = node.children_by_field_name("body")
    for done, certain in enumerate(rounds):
        if done >= MAX_ROUNDS:
            what = f"the loop at {shell.script.spot(node).label} after round {MAX_ROUNDS}"
            shell.observer.skip(what, "that is the limit for one loop")
            certain = None
        before = dict(shell.scope.variables)
        try:
            shell.run(body if done < MAX_ROUNDS else [])
        except Leave as leave:
            if leave.kind not in ("break", "continue"):
                raise
            if leave.levels > 1:
                leave.levels -= 1
                raise
            if leave.kind == "break":
                break
        if certain is None:
            changed = [name for name, value in shell.scope.variables.items() if before.get(name) != value]
            shell.forget(changed if done < MAX_ROUNDS else _ASSIGNED.findall(shell.script.text(node)))
            break
    return True


_HANDLERS: dict[str, Callable[[Shell, Node], Truth]] = {
    **dict.fromkeys(("program", "compound_statement", "do_group", "variable_assignments"), _block),
    "ERROR": _unreadable,
    "command": simple_command,
    "declaration_command": declaration,
    "unset_command": declaration,
    "variable_assignment": _assignment,
    "function_definition": _function,
    "subshell": _subshell,
    "list": _list,
    "pipeline": _pipeline,
    "redirected_statement": _redirected,
    "negated_command": lambda shell, node: negated(shell.run(node.children)),
    "test_command": bracket_test,
    "if_statement": _if,
    "case_statement": _case,
    "for_statement": _for,
    "c_style_for_statement": _counting,
    "while_statement": _while,
}
