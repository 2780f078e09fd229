"""The parts of a path that a program fills in itself, in the spellings that configs use."""

from __future__ import annotations

import os
import re

from ckptcheck.shell.words import unknown

PLACEHOLDER = re.compile(
    r"<[A-Za-z_][\w .\[\]/-]*>"  # <key>
    r"|\{\{[^{}]*\}\}|\$?\{[\w .:!\[\]-]*\}"  # {{ key }}, ${key}, {key} and {}
    r"|%\(\w+\)\d*[sd]|%\d*[sd](?![A-Za-z0-9])"  # %(key)s and %04d
    r"|\$\(\w+\)|\$[A-Za-z_]\w*"  # $(key) and $key
)


def with_unknowns(text: str, folder: str) -> str:
    """With each placeholder marked as the shell's unknowns are, unless a file really has that name."""

    def marked(match: re.Match[str]) -> str:
        through_name = text[: match.end()] + text[match.end() :].partition("/")[0]
        return match[0] if os.path.lexists(os.path.join(folder, through_name)) else unknown(match[0])

    return PLACEHOLDER.sub(marked, text)
