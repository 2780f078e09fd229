"""Text that a script gives to a command's standard input: `<<EOF` and `<<< word`."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from ckptcheck.shell import expansion
from ckptcheck.shell.script import Script
from ckptcheck.shell.words import Word

if TYPE_CHECKING:
    from tree_sitter import Node

    from ckptcheck.shell.evaluator import Shell

# The grammar misses some expansions in a here-document, so each is found here and parsed by itself.
_ACTIVE = re.compile(
    r"\\[$`\\\n]|\$\((?:[^()]|\([^()]*\))*\)|\$\{(?:[^{}]|\{[^{}]*\})*\}|\$[\w@*#]\w*|`[^`]*`"
)


def given_by(shell: Shell, redirect: Node) -> Word:
    script = shell.script
    if redirect.type == "herestring_redirect":
        return Word(expansion.text(shell, *redirect.children[1:]) + "\n", script.spot(redirect))
    parts = {child.type: child for child in redirect.children}
    body = parts.get("heredoc_body")
    if body is None:
        return Word("", script.spot(redirect))
    text = script.text(body)
    if "<<-" in parts:
        text = re.sub(r"(?m)^\t+", "", text)
    if "heredoc_start" in parts and re.fullmatch(r"[\w-]+", script.text(parts["heredoc_start"])):
        text = _ACTIVE.sub(lambda match: _expanded(shell, match[0]), text)
    return Word(text, script.spot(body))


def _expanded(shell: Shell, source: str) -> str:
    shell.spend(10)
    outer = shell.script
    shell.script = Script(outer.path, f'"{source}"', inside=outer.spot(outer.root))
    try:
        return expansion.text(shell, *shell.script.root.children)
    finally:
        shell.script = outer
