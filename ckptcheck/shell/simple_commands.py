"""One command: a function, a builtin, another script, or a program."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ckptcheck.shell import expansion
from ckptcheck.shell.builtins import BUILTINS
from ckptcheck.shell.conditions import Truth
from ckptcheck.shell.evaluator import PROGRAM_STEPS, Shell
from ckptcheck.shell.file_commands import FILE_COMMANDS
from ckptcheck.shell.here_documents import given_by
from ckptcheck.shell.launchers import unwrap
from ckptcheck.shell.nested import is_shell_script, start_shell
from ckptcheck.shell.programs import QUERIES, SHELLS
from ckptcheck.shell.words import Command, Word, is_known, known_start, spelled

if TYPE_CHECKING:
    from tree_sitter import Node


def simple_command(shell: Shell, node: Node, extra: Sequence[Node] = ()) -> Truth:
    texts = [given_by(shell, child) for child in node.children if child.type == "herestring_redirect"]
    with shell.reading(texts[-1] if texts else shell.input):
        return _with_prefixes(shell, node, extra)


def _with_prefixes(shell: Shell, node: Node, extra: Sequence[Node]) -> Truth:
    parts = [*node.children_by_field_name("name"), *node.children_by_field_name("argument"), *extra]
    words = expansion.words(shell, parts)
    prefixes = [child for child in node.children if child.type == "variable_assignment"]
    if not words or not prefixes:
        shell.run(prefixes)
        return execute(shell, words) if words else True
    before = shell.scope.copy()
    names = [expansion.assign(shell, prefix) for prefix in prefixes]
    shell.scope.exported.update(names)
    try:
        return execute(shell, words)
    finally:
        shell.scope.exported -= set(names) - before.exported
        for name in names:
            shell.restore(name, before.variables.get(name))


def execute(shell: Shell, words: Sequence[Word]) -> Truth:
    name = words[0].text
    if name in shell.scope.functions:
        return _call(shell, name, words[1:])
    if name in BUILTINS:
        return BUILTINS[name](shell, words)
    shell.write(None)
    started = unwrap(words, shell.observer.training_programs, shell.scope.environment())
    if started.elsewhere:
        what = f"the command at {words[0].spot.label}"
        shell.observer.skip(what, f"{started.elsewhere} runs it with other files than those here")
        shell.disk.record_anywhere(words[0].spot)
    elif len(started.words) == 1 and not known_start(only := started.words[0].text) and "/" not in only:
        if not is_known(only) and shell.output is None:
            why = f"only running could tell {spelled(only)}"
            shell.observer.skip(f"the command at {words[0].spot.label}", why)
    elif started.words:
        scope = shell.scope
        environment = {**scope.environment(), **started.environment}
        folder = os.path.normpath(os.path.join(scope.folder, started.folder))
        _start(shell, Command(started.words, folder, environment, shell.depends_on, started.ranks))
    return None if shell.deciding or name in QUERIES else True


def declaration(shell: Shell, node: Node) -> Truth:
    """`export`, `local`, `declare`, `readonly` and `unset`."""
    keyword, scope = node.children[0].type, shell.scope
    texts = [shell.script.text(child) for child in node.named_children]
    options = "".join(text for text in texts if text.startswith("-"))
    for child, text in zip(node.named_children, texts, strict=True):
        is_assignment = child.type == "variable_assignment"
        for given in [text] if is_assignment else [word.text for word in expansion.words(shell, [child])]:
            name = re.split(r"[=+\[]", given)[0]
            if not name.isidentifier():
                continue
            if shell.locals and keyword in ("local", "declare", "typeset") and "g" not in options:
                shell.locals[-1].setdefault(name, scope.variables.get(name))
            if "A" in options:
                scope.associative |= {name}
            if keyword == "export" or "x" in options:
                scope.exported.add(name)
            if is_assignment:
                expansion.assign(shell, child)
            elif "=" in given or keyword in ("unset", "local"):
                scope.set(name, given.partition("=")[2], shell.script.spot(child))
    return True


def _call(shell: Shell, name: str, arguments: Sequence[Word]) -> Truth:
    outer = shell.scope.arguments
    shell.scope.arguments = tuple(word.text for word in arguments)
    shell.scope.set_at.update({str(place): word.spot for place, word in enumerate(arguments, 1)})
    shell.locals.append({})
    try:
        return shell.run_script(*shell.scope.functions[name])
    finally:
        shell.scope.arguments = outer
        for place in range(len(arguments)):
            shell.scope.set_at.pop(str(place + 1), None)
        for local, hidden in shell.locals.pop().items():
            shell.restore(local, hidden)


def _start(shell: Shell, command: Command) -> None:
    name = os.path.basename(spelled(command.words[0].text))
    if name in FILE_COMMANDS:
        FILE_COMMANDS[name](command, shell.disk)
        return
    shell.spend(PROGRAM_STEPS)
    if name in SHELLS or is_shell_script(command):
        start_shell(shell, command)
    else:
        shell.observer.program(command, shell.disk)
