"""What a comparison worked out, seen by the names that the checkpoint stores."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from ckptcheck.frameworks.general import Framework
from ckptcheck.records.checkpoint import Checkpoint, Tensor
from ckptcheck.records.findings import Finding
from ckptcheck.records.options import DiffOptions
from ckptcheck.records.target import Target
from ckptcheck.records.vocabulary import Pairing
from ckptcheck.rules.matching import Match


@dataclass(frozen=True)
class Situation:
    framework: Framework
    match: Match
    pairings: Sequence[Pairing]
    target: Target
    options: DiffOptions
    findings: Sequence[Finding]
    # Where the target is encoded data: for a table, the rows that its ids need.
    rows_for_data: Mapping[str, int] = field(default_factory=dict)

    @property
    def checkpoint(self) -> Checkpoint:
        return self.framework.checkpoint

    @property
    def errors(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity == "error"]

    def stored(self, arrival: str) -> str:
        """The checkpoint's name for a tensor that the loader may have renamed."""
        return self.target.stored_names.get(arrival, arrival)

    def new_name(self, stored: str) -> str:
        """Renames that the loader makes by itself are left to it."""
        return self.match.renamed.get(self._arrival(stored), stored)

    def wanted(self, stored: str) -> Tensor | None:
        partner = self.match.pairs.get(self._arrival(stored))
        return None if partner is None else self.match.new[partner]

    def tie(self, stored: str) -> object:
        """Equal for tensors that the model ties. Where it is not known, it ties what the checkpoint does."""
        partner = self.match.pairs.get(self._arrival(stored))
        if partner is None:
            return self.checkpoint.tensors[stored].identity or stored
        group = next((tie for tie in self.target.ties if partner in tie), None)
        return group or self.match.new[partner].identity or partner

    def allows(self, stored: str) -> bool:
        return self.match.allows(stored) or self.match.allows(self._arrival(stored))

    def _arrival(self, stored: str) -> str:
        return stored if stored in self.match.old else self._arrivals.get(stored, stored)

    @cached_property
    def _arrivals(self) -> Mapping[str, str]:
        return {stored: arrival for arrival, stored in self.target.stored_names.items()}
