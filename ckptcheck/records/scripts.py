"""A model and a dry run, with what was seen of the script's own loading."""

from __future__ import annotations

from dataclasses import dataclass, field

from ckptcheck.records.causes import AbsentEntry, Rebuild
from ckptcheck.records.model import Model
from ckptcheck.records.run import Crash, Site, Trace


class ScriptModel(Model):
    """One that a command built."""

    rebuild: Rebuild | None = None
    # Whether its own load was lenient, and what it trains; None if it stopped before that could be seen.
    is_loaded_leniently: bool = False
    trained: frozenset[str] | None = None


@dataclass
class DryRun(Trace):
    # The weights that the command names as a start, with what names each, and all weights that it opened.
    starts: dict[str, str] = field(default_factory=dict)
    opened: set[str] = field(default_factory=set)
    # For each restored model, its tensors that an optimizer holds.
    trained: dict[str, set[str]] = field(default_factory=dict)
    # By the model and the line of the restore that did not fit.
    rebuilds: dict[tuple[str, Site], Rebuild | None] = field(default_factory=dict)
    absent_entries: dict[Crash, AbsentEntry | None] = field(default_factory=dict)
    # The last files that the script looked for before each crash, and did not find.
    absent_files: dict[Crash, tuple[str, ...]] = field(default_factory=dict)
