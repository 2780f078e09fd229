"""The entries of a first config, and its text."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from ckptcheck.commands.gate.config import VERSION
from ckptcheck.files.locate import without_secrets
from ckptcheck.reports.visible import visible

MAX_COMMENT_LENGTH = 200
MAX_NAMED_GAPS = 3

_START = f"""# What `ckptcheck check` runs. Paths are relative to this file.
version = {VERSION}

# What cannot be checked fails too. An entry's `ignore` accepts the kinds of gap that it had when
# this file was written; remove each one as you close it.
fail_on = "incomplete"
"""
_DIFF_EXAMPLE = """
# To compare a checkpoint with a model spec, a config or a data folder:
# [[diff]]
# checkpoint = "checkpoints/best.pt"
# target = "model.yaml"
"""
_KEYS = {"launch": "script", "vocab": "paths", "inspect": "checkpoint"}


@dataclass
class DraftEntry:
    command: Literal["launch", "vocab", "inspect"]
    path: str
    # An empty list is there to be filled in.
    args: list[str] | None = None
    # Why it is commented out, where it is.
    obstacle: str | None = None
    # Why it would be, if it failed: its files are absent, and that is no mistake.
    excuse: str | None = None
    # The gaps that it has, by their code.
    accepted: Mapping[str, Sequence[str]] = field(default_factory=dict)
    fails: bool = False

    @property
    def name(self) -> str:
        return " ".join([self.path, *(self.args or ())])

    @property
    def stated_path(self) -> str:
        """In a config, a `~` at the start is the home folder."""
        return f"./{self.path}" if self.path.startswith("~") else self.path


def config_text(entries: Sequence[DraftEntry]) -> str:
    ordered = sorted(entries, key=lambda entry: entry.obstacle is not None)
    return "\n".join([_START, *map(_entry_text, ordered)]) + _DIFF_EXAMPLE


def _entry_text(entry: DraftEntry) -> str:
    subject = [entry.stated_path] if entry.command == "vocab" else entry.stated_path
    lines = [f"[[{entry.command}]]", f"{_KEYS[entry.command]} = {_value(subject)}"]
    if entry.args is not None:
        lines.append(f"args = {_value(entry.args)}")
    if entry.obstacle:
        lines = [_comment(f"Not in use: {entry.obstacle}"), *(f"# {line}" for line in lines)]
    elif entry.accepted:
        lines.append("ignore = [")
        for code, gaps in entry.accepted.items():
            lines += [f"  {_comment(f'not checked: {gap}')}" for gap in gaps[:MAX_NAMED_GAPS]]
            if len(gaps) > MAX_NAMED_GAPS:
                lines.append(f"  # and {len(gaps) - MAX_NAMED_GAPS} more")
            lines.append(f"  {_value(code)},")
        lines.append("]")
    return "\n".join(lines) + "\n"


def _value(value: str | list[str]) -> str:
    """For printable text, JSON's strings are TOML's."""
    return json.dumps(value, ensure_ascii=False)


def _comment(text: str) -> str:
    """One line that may be committed: with no login, no signature and no folder of this machine's user."""
    text = re.sub(r"[a-z][a-z0-9]+://\S+", lambda url: without_secrets(url[0]), text)
    for folder, short in ((os.getcwd(), ""), (os.path.expanduser("~"), f"~{os.sep}")):
        if os.path.dirname(folder) != folder:
            text = text.replace(os.path.join(folder, ""), short)
    text = visible(text)
    return f"# {text[:MAX_COMMENT_LENGTH]}..." if len(text) > MAX_COMMENT_LENGTH else f"# {text}"
