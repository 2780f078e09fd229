"""Make the plan of a script, a command or a config file."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence

from ckptcheck.commands.launch.plan import LaunchPlan
from ckptcheck.config.files import add_config
from ckptcheck.config.options import Options
from ckptcheck.files.text import DOCUMENT_SUFFIXES
from ckptcheck.records.wording import command as quoted
from ckptcheck.shell import nested, slurm
from ckptcheck.shell.disk import Disk
from ckptcheck.shell.evaluator import MAX_STEPS, PROGRAM_STEPS, Shell, TooLong
from ckptcheck.shell.scope import Scope
from ckptcheck.shell.script import Script
from ckptcheck.shell.statements import statement
from ckptcheck.shell.words import Command, SourceSpan, Word


def plan_file(path: str, arguments: Sequence[str], folder: str, environment: Mapping[str, str]) -> LaunchPlan:
    """A shell script, a training config or a Python program, with its own arguments."""
    path = os.path.abspath(path)
    if path.endswith(".py"):
        return plan_command(["python", os.path.relpath(path, folder), *arguments], folder, environment)
    if not path.lower().endswith(DOCUMENT_SUFFIXES):
        return _follow(nested.read_script(path), [path, *arguments], folder, environment)
    # A config that the user names outright and that does not parse ends the check.
    add_config(path, Options([]))
    plan, nowhere = LaunchPlan(folder), SourceSpan(None, b"", 0, 0)
    words = tuple(Word(text, nowhere) for text in ("", "--config", path, *arguments))
    plan.program(Command(words, folder, environment), Disk())
    return plan


def plan_command(words: Sequence[str], folder: str, environment: Mapping[str, str]) -> LaunchPlan:
    """A command as the shell has split it, or as one quoted line."""
    return _follow(
        Script(None, words[0] if len(words) == 1 else quoted(*words)), ["bash"], folder, environment
    )


def _follow(
    script: Script, arguments: Sequence[str], folder: str, environment: Mapping[str, str]
) -> LaunchPlan:
    plan = LaunchPlan(folder)
    shell = Shell(script, Scope(folder, {}, set()), plan, statement)
    name = script.path or "the command"
    try:
        for task in slurm.tasks(script, {}, folder, environment, plan.skip):
            # The tasks of an array run side by side, so none can count on another's files.
            shell.disk = Disk()
            nested.run(shell, script, arguments, *task)
    except TooLong:
        limit = f"{MAX_STEPS} words or {MAX_STEPS // PROGRAM_STEPS} programs"
        plan.skip(f"the rest of {name}", f"it is past the limit of {limit}, loops expanded")
    except RecursionError:
        plan.skip(f"the rest of {name}", "it is nested too deeply to follow")
    return plan
