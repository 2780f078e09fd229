"""What a check has to say: findings, what it checked and what it passed over."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, get_args

from ckptcheck.records.facts import Severity

RULES = (
    "missing-file",
    "broken-file",
    "stale-file",
    "partial-checkpoint",
    "unsafe-pickle",
    "needs-class",
    "bad-values",
    "nothing-loads",
    "renamed-keys",
    "missing-keys",
    "unexpected-keys",
    "vocab-size",
    "shape-mismatch",
    "dtype-mismatch",
    "setting-changed",
    "resume-state",
    "vocab-order",
    "vocab-malformed",
    "special-token",
    "id-out-of-range",
    "data-vocab",
    "too-long",
    "ignored-labels",
    "chat-template",
    "device-mismatch",
    "run-failed",
    "values-moved",
    "outputs-differ",
)


GapCode = Literal[
    "tensors",
    "embedding-rows",
    "token-order",
    "setting",
    "config",
    "restore",
    "resume",
    "data",
    "values",
    "script",
    "file",
    "option",
    "run",
    "copy",
]
GAP_CODES: tuple[GapCode, ...] = get_args(GapCode)


@dataclass(frozen=True)
class Fix:
    """A way out of a finding. `command` is None where it is only advice."""

    title: str
    command: str | None = None
    lossy: bool = False


class Excerpt(NamedTuple):
    """A line of the user's script, and the columns of it to mark."""

    text: str
    start: int
    end: int


@dataclass(frozen=True)
class Finding:
    """One cause, with every tensor that it touches."""

    rule: str
    severity: Severity
    message: str
    path: str | None = None
    line: int | None = None
    keys: tuple[str, ...] = ()
    data: Mapping[str, Any] = field(default_factory=dict)
    fixes: tuple[Fix, ...] = ()
    # A few rows of (what, remark) that show the cause, and then what would happen.
    evidence: tuple[tuple[str, str], ...] = ()
    effect: str | None = None
    excerpt: Excerpt | None = None
    # Rows of a small chart, which only the terminal shows.
    picture: tuple[tuple[str, ...], ...] = field(default=(), repr=False)


@dataclass(frozen=True)
class Skipped:
    """Something that was not checked, and what would unlock it."""

    what: str
    why: str
    # A stable name for this kind of gap, by which `--ignore` accepts it.
    code: GapCode = "file"
    # Whether the answer depends on it, and so is incomplete.
    matters: bool = True
    # A command that would close the gap.
    command: str | None = None


class Table(NamedTuple):
    """Rows for people to read above the findings. An empty `header` is not shown."""

    title: str
    header: tuple[str, ...]
    rows: tuple[tuple[str, ...], ...]
