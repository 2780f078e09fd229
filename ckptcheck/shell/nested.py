"""Scripts that a script reads or starts: `source`, `eval`, `bash other.sh` and `sbatch`."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence

from ckptcheck.files.text import head_text, read_text
from ckptcheck.records.errors import CannotCheck
from ckptcheck.records.source import Source
from ckptcheck.shell import slurm
from ckptcheck.shell.conditions import Truth
from ckptcheck.shell.disk import Change, resolve, shown
from ckptcheck.shell.evaluator import Shell
from ckptcheck.shell.programs import ENVIRONMENT_SCRIPTS, SCRIPT_SUFFIXES, SHELLS
from ckptcheck.shell.scope import Scope
from ckptcheck.shell.script import MAX_SCRIPT_BYTES, Script
from ckptcheck.shell.words import Command, Word, is_known, spelled


def read_script(path: str) -> Script:
    source = Source(shown(path))
    if head_text(source) is None:
        raise CannotCheck(f"{source} is not a shell script or a training config")
    return Script(source.path, read_text(source, MAX_SCRIPT_BYTES))


def is_shell_script(command: Command) -> bool:
    text = command.words[0].text
    if text.endswith(SCRIPT_SUFFIXES):
        return True
    path = resolve(command.folder, text)
    if "/" not in text or text.endswith(".py") or not _is_readable(path):
        return False
    return re.match(r"#![^\n]*\b(ba|z|da|k)?sh\b", head_text(Source(path), 200) or "") is not None


def _is_readable(path: str) -> bool:
    return is_known(path) and os.path.isfile(path) and os.access(path, os.R_OK)


def source(shell: Shell, words: Sequence[Word]) -> Truth:
    if len(words) < 2 or re.search(ENVIRONMENT_SCRIPTS, spelled(words[1].text)):
        return True
    loaded = _load(shell, words[1], shell.scope.folder)
    if loaded is None:
        return None if shell.deciding else True
    outer = shell.scope.arguments, shell.scope.variables.get("BASH_SOURCE")
    shell.scope.set("BASH_SOURCE", loaded[1])
    if words[2:]:
        shell.scope.arguments = tuple(word.text for word in words[2:])
    try:
        return shell.run_script(loaded[0])
    finally:
        shell.restore("BASH_SOURCE", outer[1])
        if words[2:]:
            shell.scope.arguments = outer[0]


def evaluate(shell: Shell, words: Sequence[Word]) -> Truth:
    return shell.run_script(_inline(words[1:])) if words[1:] else True


def start_shell(shell: Shell, command: Command) -> None:
    """`bash [options] SCRIPT`, `bash -c TEXT`, `sbatch [options] SCRIPT`, or a script by its own name."""
    words, name = list(command.words), os.path.basename(command.words[0].text)
    environment, folder = command.environment, command.folder
    options: dict[str, Word] = {}
    if name == "sbatch":
        options, words = slurm.split_options(words[1:])
        if "wrap" in options:
            words = [options["wrap"]._replace(text="-c"), options["wrap"]]
    elif name in SHELLS:
        words = words[1:]
        while words and words[0].text[:1] in "-+" and not re.fullmatch(r"-[a-z]*c", words[0].text):
            words = words[2 if words[0].text.endswith("o") else 1 :]
    if words[1:] and re.fullmatch(r"-[a-z]*c", words[0].text):
        run(shell, _inline(words[1:2]), [word.text for word in words[2:]] or ["bash"], folder, environment)
    elif not words and not shell.input:
        shell.observer.skip(
            f"what {name} reads at {command.words[0].spot.label}", "it comes from standard input"
        )
    elif (
        loaded := _load(shell, words[0], folder) if words else shell.input and (_inline([shell.input]), name)
    ):
        arguments = [loaded[1], *(word.text for word in words[1:])]
        if name == "sbatch":
            arguments[0] = slurm.SPOOLED_SCRIPT
            shell.disk.record(os.path.dirname(arguments[0]), Change("folder", command.words[0].spot))
        given = {option: word.text for option, word in options.items()}
        for task in slurm.tasks(loaded[0], given, folder, environment, shell.observer.skip):
            run(shell, loaded[0], arguments, *task)


def run(
    shell: Shell, script: Script, arguments: Sequence[str], folder: str, environment: Mapping[str, str]
) -> None:
    """Follow a script in a shell of its own. `arguments` starts with $0."""
    variables = {**environment, "BASH_SOURCE": arguments[0]}
    scope = Scope(folder, dict(variables), set(environment), arguments[0], tuple(arguments[1:]))
    outer = shell.locals, shell.deciding
    shell.locals, shell.deciding = [], False
    try:
        with shell.subshell(scope), shell.reading(None):
            shell.run_script(script)
    finally:
        shell.locals, shell.deciding = outer


def _inline(words: Sequence[Word]) -> Script:
    where = words[0].set_at or words[0].spot._replace(end=max(words[0].spot.end, words[-1].spot.end))
    return Script(where.path, " ".join(word.text for word in words), inside=where)


def _load(shell: Shell, word: Word, folder: str) -> tuple[Script, str] | None:
    path = resolve(folder, word.text)
    found = shell.disk.find(path)
    if found.state == "coming" and path in shell.written:
        return _inline([shell.written[path]]), path
    if found.state in ("present", "absent"):
        shell.observer.landmark(found.state == "present")
    why = {"absent": "it does not exist", "unknown": "only running could tell its path"}.get(
        found.state, "it is not a file that can be read yet"
    )
    if found.state == "present" and _is_readable(found.path):
        try:
            shell.spend(os.path.getsize(found.path) >> 6)
            return read_script(found.path), path
        except CannotCheck as obstacle:
            why = str(obstacle)
    shell.observer.skip(f"{spelled(word.text)}, which {word.spot.label} reads", why)
    return None
