"""Every input starts as not checked. Only a comparison, or knowing it to be harmless, moves it."""

from __future__ import annotations

import os
from dataclasses import replace

from ckptcheck.records.findings import Skipped
from ckptcheck.records.wording import listing


class Coverage:
    """Subjects are paths, or the names of fields and settings."""

    def __init__(self) -> None:
        # What the report will say of each subject that nothing comes to account for.
        self._open: dict[str, Skipped] = {}
        self._settled: set[str] = set()
        # The subjects that a check has passed over and said so, with its reason.
        self.passed_over: dict[str, str] = {}

    def expect(self, subject: str, otherwise: Skipped) -> None:
        self._open.setdefault(os.path.normpath(subject), otherwise)

    def settle(self, *subjects: str) -> None:
        """They were compared, or are known to be harmless, or are named by a fact or a gap."""
        self._settled.update(map(os.path.normpath, subjects))

    def is_settled(self, subject: str) -> bool:
        return os.path.normpath(subject) in self._settled

    @property
    def subjects(self) -> list[str]:
        return sorted({*self._open, *self._settled})

    def take(self, other: Coverage) -> None:
        self._open = other._open | self._open
        self._settled |= other._settled
        self.passed_over |= other.passed_over

    @property
    def forgotten(self) -> list[Skipped]:
        """One gap for all the subjects that have the same reason."""
        alike: dict[Skipped, list[str]] = {}
        for subject, gap in self._open.items():
            if subject not in self._settled:
                alike.setdefault(replace(gap, what=""), []).append(gap.what)
        return [replace(gap, what=listing(names)) for gap, names in alike.items()]
