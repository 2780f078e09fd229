"""A `fix` command, but for its input."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from ckptcheck.records.options import DiffOptions, FixOptions, flags_of
from ckptcheck.records.wording import path_word


@dataclass(frozen=True)
class FixRequest:
    # As it is spelled on the command line.
    target: str
    options: DiffOptions
    fixing: FixOptions = field(default_factory=FixOptions)
    # None where it is only offered, and an OUT is still to be chosen.
    out: str | None = None
    # The input's own names, where `--rename` has changed those that were compared.
    stored_as: Mapping[str, str] = field(default_factory=dict)

    def words(self, checkpoint: str, out: str) -> list[str]:
        fixing = replace(self.fixing, dry_run=False)
        flags = flags_of(self.options, fixing, command="fix", then=["-o", path_word(out)])
        return [
            "ckptcheck",
            "fix",
            path_word(checkpoint),
            *([path_word(self.target)] if self.target else []),
            *flags,
        ]
