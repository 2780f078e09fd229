"""A program together with the project's own files that it imports. Nothing in them is run."""

from __future__ import annotations

import ast
import os
from collections.abc import Callable, Iterator
from typing import NamedTuple

from ckptcheck.jobs.program import Program, dotted_name, last_name
from ckptcheck.records.errors import CannotCheck

MAX_PROJECT_FILES = 80
MAX_REEXPORTS = 6
# Scripts often put a folder above their own on `sys.path`.
MAX_LEVELS_ABOVE_SCRIPT = 2


class Definition(NamedTuple):
    program: Program
    node: ast.FunctionDef | ast.ClassDef


class Imported(NamedTuple):
    # The dotted name as it is written, and the folders that it is sought in.
    name: str
    roots: tuple[str, ...]


class ProjectCode:
    def __init__(self, script: Program, folder: str, program_at: Callable[[str], Program]) -> None:
        self.script, self.programs = script, [script]
        # False where a file of the project was left unread.
        self.is_whole = True
        self._program_at = program_at
        above = (
            os.path.join(script.path, *[os.pardir] * (n + 1)) for n in range(MAX_LEVELS_ABOVE_SCRIPT + 1)
        )
        own, *others = map(os.path.normpath, above)
        self._roots = tuple(dict.fromkeys((own, folder, *others, os.path.join(folder, "src"))))
        self._by_path = {script.path: script}
        self._imports: dict[Program, list[tuple[str, Imported]]] = {}
        self._found: dict[tuple[Program, str], Definition | None] = {}
        for program in self.programs:
            self._imports[program] = list(self._imports_of(program))
            for _, imported in self._imports[program]:
                for path, _ in _files_on_the_way(imported):
                    self._add(path)

    def definition(self, program: Program, name: str) -> Definition | None:
        """The project's own function or class that this dotted name means in that file."""
        if (program, name) not in self._found:
            self._found[program, name] = self._find(program, name, MAX_REEXPORTS)
        return self._found[program, name]

    def library_name(self, program: Program, name: str) -> str | None:
        """The full name of what comes from outside the project, such as `torch.nn.Linear`."""
        first, dot, rest = name.partition(".")
        for alias, imported in self._imports[program]:
            if alias == first and not any(_files_on_the_way(imported)):
                return f"{imported.name}{dot}{rest}"
        return None

    def starred_libraries(self, program: Program) -> list[str]:
        starred = (imported for alias, imported in self._imports[program] if alias == "*")
        return [imported.name for imported in starred if not any(_files_on_the_way(imported))]

    def lineage(self, definition: Definition) -> list[Definition]:
        """A class, and those of its bases that the project defines."""
        found = [definition]
        for program, node in found:
            for base in getattr(node, "bases", ()):
                if (parent := self.definition(program, dotted_name(base))) and parent not in found:
                    found.append(parent)
        return found

    def is_model(self, definition: Definition) -> bool:
        bases = (base for _, node in self.lineage(definition) for base in getattr(node, "bases", ()))
        return any(last_name(base) in ("Module", "LightningModule", "Sequential") for base in bases)

    def method(self, definition: Definition, name: str) -> Definition | None:
        for program, node in self.lineage(definition):
            for member in node.body:
                if isinstance(member, ast.FunctionDef) and member.name == name:
                    return Definition(program, member)
        return None

    def classes(self) -> Iterator[Definition]:
        for program in self.programs:
            yield from (Definition(program, n) for n in program.nodes if isinstance(n, ast.ClassDef))

    def _add(self, path: str) -> None:
        if path in self._by_path or not os.path.isfile(path):
            return
        if len(self.programs) >= MAX_PROJECT_FILES:
            self.is_whole = False
            return
        try:
            self._by_path[path] = self._program_at(path)
        except CannotCheck:
            self.is_whole = False
        else:
            self.programs.append(self._by_path[path])

    def _imports_of(self, program: Program) -> Iterator[tuple[str, Imported]]:
        for node in program.nodes:
            if isinstance(node, ast.Import):
                for alias in node.names:
                    first = alias.name.partition(".")[0]
                    yield alias.asname or first, Imported(alias.name if alias.asname else first, self._roots)
                    # `import a.b` binds only `a`, and reads both.
                    yield "", Imported(alias.name, self._roots)
            elif isinstance(node, ast.ImportFrom):
                package = os.path.normpath(os.path.join(program.path, *[os.pardir] * node.level))
                for alias in node.names:
                    name = ".".join(filter(None, (node.module, alias.name.strip("*"))))
                    yield (
                        alias.asname or alias.name,
                        Imported(name, (package,) if node.level else self._roots),
                    )

    def _find(self, program: Program, name: str, hops: int) -> Definition | None:
        first, dot, rest = name.partition(".")
        own = [
            n for n in program.tree.body if isinstance(n, ast.FunctionDef | ast.ClassDef) and n.name == name
        ]
        if own or not hops:
            return Definition(program, own[-1]) if own else None
        found = set()
        for alias, imported in self._imports[program]:
            if alias in (first, "*") and alias:
                full = f"{imported.name}.{name}".lstrip(".") if alias == "*" else imported.name + dot + rest
                *_, (path, inner) = ("", ""), *_files_on_the_way(imported._replace(name=full))
                other = self._by_path.get(path)
                definition = self._find(other, inner, hops - 1) if other and inner else None
                if definition or alias != "*":
                    found.add(definition)
        # Branches may import one name from several places.
        return found.pop() if len(found) == 1 else None


def _files_on_the_way(imported: Imported) -> Iterator[tuple[str, str]]:
    """Each file that the import reads, with what is left of the name after it."""
    parts = imported.name.split(".")
    for root in imported.roots:
        found = []
        for taken in range(1, len(parts) + 1):
            stem, rest = os.path.join(root, *parts[:taken]), ".".join(parts[taken:])
            paths = (os.path.join(stem, "__init__.py"), f"{stem}.py")
            found += [(path, rest) for path in paths if os.path.isfile(path)][:1]
            if not os.path.isdir(stem):
                break
        if found:
            yield from found
            return
