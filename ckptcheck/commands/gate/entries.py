"""The commands that an entry can run. Its keys are the command's arguments and declared options."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Any, NamedTuple

from ckptcheck.records.option_kinds import PATH, TEXTS, OptionKind
from ckptcheck.records.options import (
    DiffOptions,
    LaunchOptions,
    SameOptions,
    VocabOptions,
    filled,
    options_of,
)
from ckptcheck.reports.report import Report
from ckptcheck.reports.rewriting import as_part


class GateCommand(NamedTuple):
    # The keys that stand for its arguments. An entry needs exactly one of each group in `required`.
    arguments: Mapping[str, OptionKind]
    required: tuple[tuple[str, ...], ...]
    # From an entry's values to the arguments of the command's function.
    call: Callable[[Mapping[str, Any]], tuple[Any, ...]]


COMMANDS = {
    "inspect": GateCommand(
        {"checkpoint": PATH},
        (("checkpoint",),),
        lambda given: (given["checkpoint"], given.get("key"), given.get("values", False)),
    ),
    "diff": GateCommand(
        {"checkpoint": PATH, "target": PATH},
        (("checkpoint",),),
        lambda given: (given["checkpoint"], given.get("target"), filled(DiffOptions, given)),
    ),
    "same": GateCommand(
        {"old": PATH, "new": PATH},
        (("old",), ("new",)),
        lambda given: (given["old"], given["new"], filled(SameOptions, given)),
    ),
    "vocab": GateCommand(
        {"paths": TEXTS},
        (("paths",),),
        lambda given: ([*map(os.path.expanduser, given["paths"])], filled(VocabOptions, given)),
    ),
    "launch": GateCommand(
        {"script": PATH, "args": TEXTS, "command": TEXTS},
        (("script", "command"),),
        lambda given: (
            given.get("script"),
            [*given.get("command", ()), *given.get("args", ())],
            filled(LaunchOptions, given),
        ),
    ),
}


class GateEntry(NamedTuple):
    command: str
    name: str
    # By the names of the command's arguments and options.
    given: Mapping[str, Any]

    def run(self) -> Report:
        ask = getattr(import_module(f"ckptcheck.commands.{self.command}"), self.command)
        return self.judge(ask(*COMMANDS[self.command].call(self.given)))

    @property
    def keys_text(self) -> str:
        return repr((self.command, sorted(self.given.items())))

    @property
    def may_run_code(self) -> bool:
        """The user's code reads files that ckptcheck does not see."""
        return (
            any(self.given.get(name) for name in ("build", "outputs", "python")) or ".py:" in self.keys_text
        )

    def judge(self, report: Report) -> Report:
        return as_part(report, self.given["ignore"], self.given["fail_on"])


def keys_of(command: str) -> dict[str, OptionKind]:
    return {**COMMANDS[command].arguments, **{one.gate_key: one.kind for one in options_of(command).values()}}
