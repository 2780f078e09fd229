"""Where a check puts its results."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from ckptcheck.records.coverage import Coverage
from ckptcheck.records.facts import Fact
from ckptcheck.records.findings import GapCode, Skipped, Table


class Log:
    """Collects results while a check runs, so that a later failure loses none of them."""

    def __init__(self) -> None:
        self.facts: list[Fact] = []
        self.checked: list[str] = []
        # Those of them that say only that a file is there and intact, or where it was looked for.
        self.routine: set[str] = set()
        self.skipped: list[Skipped] = []
        self.coverage = Coverage()
        self.tables: list[Table] = []
        # Further top-level fields of the JSON report.
        self.extra: dict[str, Any] = {}
        # Whether an error ended the check before its question was answered.
        self.stopped_early = False

    def add(self, *facts: Fact) -> None:
        self.facts.extend(facts)
        self.coverage.settle(*(fact.path for fact in facts if fact.path and fact.is_error))

    def check(self, what: str, *subjects: str) -> None:
        """`subjects` are the inputs that this comparison accounts for."""
        self.checked.append(what)
        self.coverage.settle(*subjects)

    def check_routine(self, what: str, *subjects: str) -> None:
        """For what proves nothing about a fit. The terminal leaves it out where anything was compared."""
        self.check(what, *subjects)
        self.routine.add(what)

    def skip(
        self,
        code: GapCode,
        what: str,
        why: str,
        *subjects: str,
        matters: bool = True,
        command: str | None = None,
    ) -> None:
        """Unless the question did not ask about it, a gap makes the answer incomplete."""
        self.skipped.append(Skipped(what, why, code, matters, command))
        self.coverage.settle(*subjects)
        self.coverage.passed_over |= dict.fromkeys(subjects, why)

    def accept(self, which: GapCode | Skipped) -> None:
        """The gaps so far with that code, or that one gap, stay listed and no longer matter."""
        self.skipped = [
            replace(gap, matters=False) if gap is which or gap.code == which else gap for gap in self.skipped
        ]

    def offer(self, command: str | None) -> None:
        """Name the command that closes each gap so far that matters, and has none of its own."""
        self.skipped = [
            replace(gap, command=gap.command or command) if gap.matters else gap for gap in self.skipped
        ]

    def take(self, remarks: Iterable[Fact | Skipped]) -> None:
        """Record what a reader noticed on its way."""
        for remark in remarks:
            if isinstance(remark, Fact):
                self.add(remark)
            else:
                self.skipped.append(remark)

    def take_coverage(self, other: Log) -> None:
        """What another log has checked and skipped, without its facts."""
        self.checked += other.checked
        self.routine |= other.routine
        self.skipped += other.skipped
        self.coverage.take(other.coverage)

    @property
    def has_errors(self) -> bool:
        return any(fact.is_error for fact in self.facts)

    @property
    def has_gaps(self) -> bool:
        """Whether anything that matters went unchecked, an input that nothing accounts for included."""
        return any(gap.matters for gap in (*self.skipped, *self.coverage.forgotten))
