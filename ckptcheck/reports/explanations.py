"""The long story of each rule, kept beside it: for `explain`, SARIF and docs/rules.md.

A file is Markdown: a line that sums the rule up, the cause, and then sections headed `###`.
"""

from __future__ import annotations

import re
from pathlib import Path

from ckptcheck.records.findings import RULES

_FOLDER = Path(__file__).parent.parent / "rules"

_WORD = re.compile(r"(?<![\w./])[a-z_]{2,}(?![\w/]|\.\w)")
_MIN_WORDS, _MIN_SHARE = 3, 0.7

_PAGE_START = """# Rules

Every finding names one of these rules. `ckptcheck explain RULE` prints the same text, and `--ignore RULE`
turns a rule's findings into notes.

<!-- Written by scripts/write-rules-page from ckptcheck/rules/*.md. Edit those files. -->
"""


def as_markdown(rule: str) -> str:
    return (_FOLDER / f"{rule.replace('-', '_')}.md").read_text(encoding="utf-8")


def summary(rule: str) -> str:
    return as_markdown(rule).partition("\n")[0]


def as_text(rule: str) -> str:
    return f"{rule}: " + re.sub(r"(?m)^### (.+)\n\n", r"\1:\n", as_markdown(rule))


def mentioning(text: str) -> list[str]:
    """The rules whose explanation holds this text, such as a part of an error message."""
    wanted = " ".join(text.lower().split())
    found = [rule for rule in RULES if wanted in " ".join(as_markdown(rule).lower().split())]
    return found or [rule for rule in RULES if _quotes_error(rule, set(_WORD.findall(wanted)))]


def _quotes_error(rule: str, words: set[str]) -> bool:
    """A pasted message has its own names and numbers, but most of the words of the quoted one."""
    quoted = (set(_WORD.findall(line)) for line in re.findall(r"(?m)^    (.+)", as_markdown(rule).lower()))
    return any(len(own & words) >= max(_MIN_WORDS, _MIN_SHARE * len(own)) for own in quoted)


def page() -> str:
    rows = "".join(f"| [{rule}](#{rule}) | {summary(rule)} |\n" for rule in RULES)
    sections = "".join(f"\n## {rule}\n\n{as_markdown(rule)}" for rule in RULES)
    return f"{_PAGE_START}\n| rule | cause |\n|---|---|\n{rows}{sections}"
