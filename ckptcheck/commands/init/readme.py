"""The arguments with which a README tells its reader to start the project's programs."""

from __future__ import annotations

import os
import posixpath
import re
import shlex
from collections.abc import Collection, Iterator
from typing import NamedTuple

from ckptcheck.commands.init.project import Project
from ckptcheck.files.text import head_text
from ckptcheck.records.source import Source

MAX_README_BYTES = 1 << 18

_COMMAND = re.compile(r"[ \t]*(?:\$ )?(?:\w+=\S* )*((?:python[\d.]*|torchrun|accelerate|deepspeed) .*)")
# A placeholder, a variable, or more than one command.
_NOT_LITERAL = re.compile(r"[$<>{}|;&`]|\.\.\.")


class ShownCommand(NamedTuple):
    readme: str
    program: str
    args: list[str]


def shown_commands(project: Project, programs: Collection[str]) -> Iterator[ShownCommand]:
    for folder, files in project.folders.items():
        for readme in filter(_is_readme, files):
            text = "" if project.ignores(readme) else head_text(Source(readme), MAX_README_BYTES)
            for words in _commands(text or ""):
                place = next((n for n, word in enumerate(words[:-1]) if word.endswith(".py")), None)
                if place is None:
                    continue
                paths = (posixpath.normpath(posixpath.join(home, words[place])) for home in (folder, ""))
                if program := next((path for path in paths if path in programs), None):
                    yield ShownCommand(readme, program, words[place + 1 :])


def _is_readme(path: str) -> bool:
    is_named_so = os.path.basename(path).lower().startswith("readme")
    return is_named_so and os.path.isfile(path) and os.access(path, os.R_OK)


def _commands(text: str) -> Iterator[list[str]]:
    for line in re.sub(r"\\\r?\n", " ", text).expandtabs().splitlines():
        found = _COMMAND.fullmatch(line)
        if found and line.isprintable() and not _NOT_LITERAL.search(found[1]):
            try:
                yield shlex.split(found[1], comments=True)
            except ValueError:
                continue
