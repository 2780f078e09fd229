"""The long story of each rule, kept beside it: for `explain`, SARIF and docs/rules.md.

A file is Markdown: a line that sums the rule up, the cause, and then sections headed `###`.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

from ckptcheck.records.findings import RULES

_FOLDER = Path(__file__).parent.parent / "rules"


_WORD = re.compile(r"[A-Z]?[a-z_]+|[A-Z]+(?![a-z])")
# What differs from one user's message to the next: the exception's class, paths, and quoted names.
_OWN_PART = re.compile(r"""\S*(Error|Exception): |\S*/\S+|(?<= )"[^"]*"|(?<= )'\S*'""")
_MIN_SHARE = 0.6

GAPS: dict[str, str] = {
    "tensors": "The model's tensors are not known, or only some of them.",
    "embedding-rows": "An embedding met no vocabulary, or a vocabulary no embedding.",
    "token-order": "The vocabulary that the checkpoint was trained with was not found.",
    "setting": "A setting met no saved one, or what its change does is not known.",
    "config": "A config, or a part of it, could not be read or composed.",
    "restore": "A checkpoint that a command restores met no model.",
    "resume": "A part of the state for resuming was not compared.",
    "data": "Data was not read to its end, or its ids have no limit.",
    "values": "The numbers in tensors were not read.",
    "script": "A part of a script could not be followed without running it.",
    "file": "A file was not found, or not opened.",
    "option": "An option that was given had no use.",
    "run": "A dry run did not get that far.",
    "copy": "A part of a copy was not written, or not verified.",
}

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
    """The rules whose explanation holds this text, or quotes an error like it, the likeliest first."""
    wanted = " ".join(text.lower().split())
    if found := [rule for rule in RULES if wanted in " ".join(as_markdown(rule).lower().split())]:
        return found
    pasted = [_word_pairs(line) for line in text.splitlines()]
    likeness = {rule: _likeness(rule, pasted) for rule in RULES}
    return sorted((rule for rule in RULES if likeness[rule] >= _MIN_SHARE), key=lambda rule: -likeness[rule])


def _likeness(rule: str, pasted: Sequence[set[tuple[str, str]]]) -> float:
    """The share of the shorter line that is in the other, since either may leave out a part."""
    quoted = map(_word_pairs, re.findall(r"(?m)^    (.+)", as_markdown(rule)))
    pairs = ((ours, theirs) for ours in quoted for theirs in pasted if ours and theirs)
    return max((len(ours & theirs) / min(len(ours), len(theirs)) for ours, theirs in pairs), default=0)


def _word_pairs(line: str) -> set[tuple[str, str]]:
    return set(pairwise(word.lower() for word in _WORD.findall(_OWN_PART.sub(" ", line))))


def _gaps_table() -> str:
    start = (
        "What was not checked has one of these codes, "
        "and `--ignore CODE` accepts it.\n\n| code | meaning |\n|---|---|\n"
    )
    return start + "".join(f"| `{code}` | {meaning} |\n" for code, meaning in GAPS.items())


def page() -> str:
    rows = "".join(f"| [{rule}](#{rule}) | {summary(rule)} |\n" for rule in RULES)
    sections = "".join(f"\n## {rule}\n\n{as_markdown(rule)}" for rule in RULES)
    return f"{_PAGE_START}\n| rule | cause |\n|---|---|\n{rows}\n## Gaps\n\n{_gaps_table()}{sections}"
