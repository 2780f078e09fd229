"""A shell script's syntax tree."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from ckptcheck.shell.words import SourceSpan

if TYPE_CHECKING:
    from tree_sitter import Node, Parser

MAX_SCRIPT_BYTES = 1 << 20

# A comment between continued lines, `# like this`, which the grammar would read on past its end.
_REMARK = re.compile(rb"(?<=\s)` ?#[^`\n]*`")


class Script:
    """`inside` is set for text that another script hands to `eval` or `bash -c`."""

    def __init__(self, path: str | None, text: str, inside: SourceSpan | None = None) -> None:
        self.path = path
        self.inside = inside
        # The grammar wants a last line that ends, and a shell forgives a backslash there.
        self.content = (text.rstrip().removesuffix("\\") + "\n").encode("utf-8", "replace")
        self.root = _parser().parse(_REMARK.sub(lambda m: b" " * len(m[0]), self.content)).root_node

    def between(self, start: int, end: int) -> str:
        return self.content[start:end].decode("utf-8", "replace")

    def text(self, node: Node) -> str:
        return self.between(node.start_byte, node.end_byte)

    def spot(self, node: Node, last: Node | None = None) -> SourceSpan:
        if self.inside:
            return self.inside.narrowed(self.text(node))
        return SourceSpan(self.path, self.content, node.start_byte, (last or node).end_byte)

    def grouped(self, nodes: Iterable[Node]) -> Iterator[list[Node]]:
        """The nodes of each word. The grammar splits some that the shell does not, as at a continuation."""
        group: list[Node] = []
        for node in nodes:
            if group and self.content[group[-1].end_byte : node.start_byte].replace(b"\\\n", b""):
                yield group
                group = []
            group.append(node)
        if group:
            yield group

    def errors(self) -> Iterator[SourceSpan]:
        """The places that the grammar could not read."""
        pending = [self.root]
        while pending:
            node = pending.pop()
            if node.is_error or node.is_missing:
                yield self.spot(node)
            elif node.has_error:
                pending += reversed(node.children)


@functools.cache
def _parser() -> Parser:
    import tree_sitter
    import tree_sitter_bash

    return tree_sitter.Parser(tree_sitter.Language(tree_sitter_bash.language()))
