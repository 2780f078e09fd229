"""A script that does not get as far as restoring its weights."""

from __future__ import annotations

from ckptcheck.records.causes import AbsentEntry
from ckptcheck.records.facts import Fact


class NeverLoaded(Fact):
    """Weights that a command names as its start, and has not opened when it begins to train."""

    rule = "nothing-loads"
    topic = "starts"
    named_by: str


class EntryAbsent(Fact):
    """A script that stops as it takes its weights out of the file."""

    rule = "run-failed"
    topic = "starts"
    entry: AbsentEntry
