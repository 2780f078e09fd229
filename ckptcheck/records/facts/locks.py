"""How a lock stands to the files around it."""

from __future__ import annotations

from ckptcheck.records.facts import Circumstance, Fact


class NotAsLocked(Fact):
    """A file that is there, and differs from its description."""

    rule = "stale-file"
    others: tuple[str, ...]


class OrderNotAsLocked(Fact):
    """A vocabulary that does not start as another does, of which only digests are known."""

    rule = "vocab-order"
    other: str


class IgnoredByGit(Circumstance):
    """A missing path that no clone would have."""

    topic = "circumstances.locks"
