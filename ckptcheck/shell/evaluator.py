"""Follow a script as a shell would, and hand over each program in place of starting it."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Protocol

from ckptcheck.shell.conditions import Truth
from ckptcheck.shell.disk import Disk
from ckptcheck.shell.scope import Scope, Value, merged
from ckptcheck.shell.script import Script
from ckptcheck.shell.words import Command, SourceSpan, Word, is_known, unknown

if TYPE_CHECKING:
    from tree_sitter import Node

# A word is one step, and starting a program or a script takes about as long to follow as this many.
MAX_STEPS = 200_000
PROGRAM_STEPS = 50
MAX_DEPTH = 24


class Observer(Protocol):
    """Is told, in order, what the script would do."""

    @property
    def training_programs(self) -> str:
        """A pattern for the names of the programs that a launcher may start."""

    def program(self, command: Command, disk: Disk) -> None: ...

    def needs(self, word: Word, path: str, effect: str) -> None:
        """The script itself cannot go on as meant without this absent path."""

    def landmark(self, exists: bool) -> None:
        """A relative path was, or was not, where the script looked for it."""

    def stray(self, spot: SourceSpan) -> None:
        """These flags were meant for the command above, and are a command of their own."""

    def skip(self, what: str, why: str) -> None: ...


class Leave(Exception):
    """`exit`, `return`, `break` or `continue`."""

    def __init__(self, kind: str, spot: SourceSpan, succeeded: Truth = True, levels: int = 1) -> None:
        self.kind, self.spot, self.succeeded, self.levels = kind, spot, succeeded, levels


class TooLong(Exception):
    """The script is past MAX_STEPS."""


class Shell:
    def __init__(
        self, script: Script, scope: Scope, observer: Observer, statement: Callable[[Shell, Node], Truth]
    ) -> None:
        """`statement` evaluates one node. It is passed in, since it runs nested statements through this."""
        self._statement = statement
        self.script, self.scope, self.observer = script, scope, observer
        self.disk = Disk()
        # The undecided condition that the present statement is under.
        self.depends_on: SourceSpan | None = None
        # Whether a program's exit status is being asked for, rather than taken to be 0.
        self.deciding = False
        # What has been printed inside $(...); None outside it.
        self.output: list[str] | None = None
        # The present command's standard input, where the script spells it out.
        self.input: Word | None = None
        # Files that the script writes in full from such text.
        self.written: dict[str, Word] = {}
        # The local variables of each function being run, with the values that they hide.
        self.locals: list[dict[str, Value | None]] = []
        # The file that the latest test did not find, which explains an `exit 1` after it.
        self.last_absent: tuple[Word, str] | None = None
        self.steps = 0
        self._depth = 0
        self._deepest = MAX_DEPTH
        self._sets: dict[tuple[bytes, str], bool] = {}

    def run(self, nodes: Iterable[Node]) -> Truth:
        succeeded: Truth = True
        for node in nodes:
            if node.is_named and node.type != "comment":
                self.spend(1)
                succeeded = self._statement(self, node)
        return succeeded

    def run_script(self, script: Script, body: Node | None = None) -> Truth:
        """Run a file, or the body of a function that it defines, in the present scope."""
        if self._depth >= self._deepest:
            # A script that calls itself twice would otherwise reach the limit on every branch.
            self._deepest = min(self._deepest, 2)
            self.observer.skip(
                f"the rest of {script.path}", f"calls are nested past the limit of {MAX_DEPTH}"
            )
            return None
        if body is None:
            for spot in list(script.errors())[:3]:
                self.observer.skip(spot.label, "this is not syntax that could be read as bash")
        outer, self.script = self.script, script
        self._depth += 1
        try:
            return self.run([body or script.root])
        except Leave as leave:
            if leave.kind != "return":
                raise
            return leave.succeeded
        finally:
            self.script = outer
            self._depth -= 1

    def spend(self, steps: int) -> None:
        self.steps += steps
        if self.steps > MAX_STEPS:
            raise TooLong

    def sets(self, name: str) -> bool:
        """Whether the script gives this variable a value of its own somewhere, so that unset means empty."""
        if name.isdigit():
            return bool(self.locals)
        key = (self.script.content, name)
        if key not in self._sets:
            word = re.escape(name).encode()
            own = rb"(?m)^[^#\n]*(?<![\w$-])%s\+?=(?![^\n;]*\$\{?%s\b)" % (word, word)
            self._sets[key] = re.search(own, self.script.content) is not None
        return self._sets[key]

    @contextmanager
    def subshell(self, scope: Scope | None = None) -> Iterator[None]:
        outer, self.scope = self.scope, scope or self.scope.copy()
        try:
            yield
        except Leave as leave:
            self.left(leave)
        finally:
            self.scope = outer

    def left(self, leave: Leave) -> None:
        """Account for a shell that ends early."""
        if leave.kind != "exit" or leave.succeeded or self.depends_on:
            return
        if self.last_absent:
            self.observer.needs(*self.last_absent, f"the script would stop at {leave.spot.label}")
        else:
            self.observer.skip(
                f"what follows {leave.spot.label}",
                "the script would stop there; give it the arguments and variables that it expects",
            )

    def output_of(self, node: Node) -> str | None:
        """What `$(...)` gives, where no program has to run for it."""
        outer = self.output, self.deciding
        printed: list[str] = []
        self.output, self.deciding = printed, False
        try:
            with self.subshell():
                self.run(node.named_children)
        finally:
            self.output, self.deciding = outer
        text = "".join(printed).rstrip("\n")
        return None if unknown("") in text or any(c.type == "file_redirect" for c in node.children) else text

    def write(self, text: str | None) -> None:
        """Print; None stands for whatever a program would."""
        if self.output is not None:
            self.output.append(unknown("") if text is None else text)

    def decide(self, nodes: Iterable[Node]) -> Truth:
        outer, self.deciding, self.last_absent = self.deciding, True, None
        try:
            return self.run(nodes)
        finally:
            self.deciding = outer

    def either(self, spot: SourceSpan, branches: Sequence[Callable[[], object]]) -> None:
        """Follow each branch that could be taken, and keep what they agree on."""
        start, outer = self.scope, self.depends_on
        ends, leaves = [], []
        self.depends_on = outer or spot
        self.write(None)
        try:
            for branch in branches:
                self.scope = start.copy()
                try:
                    branch()
                except Leave as leave:
                    leaves.append(leave)
                    if leave.kind == "exit":
                        continue
                ends.append(self.scope)
        finally:
            self.depends_on, self.scope, self.last_absent = outer, merged(ends or [start]), None
        if len(leaves) == len(branches):
            raise next((leave for leave in leaves if leave.kind != "exit" or leave.succeeded), leaves[0])

    @contextmanager
    def reading(self, text: Word | None) -> Iterator[None]:
        outer, self.input = self.input, text
        try:
            yield
        finally:
            self.input = outer

    def forget(self, names: Iterable[str]) -> None:
        for name in names:
            if is_known(name) and name.isidentifier():
                self.scope.set(name, unknown(f"${name}"))

    def restore(self, name: str, value: Value | None) -> None:
        if value is None:
            self.scope.variables.pop(name, None)
        else:
            self.scope.set(name, value)
