"""OpenNMT-py."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ckptcheck.frameworks.base import Framework

if TYPE_CHECKING:
    from ckptcheck.conventions.general import Conventions
    from ckptcheck.conventions.resuming import Resume, SavedRun
    from ckptcheck.records.checkpoint import Checkpoint


class OpenNmt(Framework):
    def conventions(self, checkpoint: Checkpoint) -> Conventions | None:
        if "generator" not in checkpoint.saved:
            return None
        from ckptcheck.frameworks.opennmt.conventions import OpenNmtConventions, word_tables

        return OpenNmtConventions(checkpoint) if word_tables(checkpoint) else None

    def resume(self, run: SavedRun) -> Resume | None:
        from ckptcheck.conventions.resuming import Resume, as_count, table_at

        # It counts from 1, and saves the step that comes next.
        following = as_count(table_at(run.state.records, "optim").get("training_step"))
        if not following:
            return None
        reset = run.new.get("reset_optim") or "none"
        return Resume(
            "OpenNMT",
            "OpenNMT would start its optimizer afresh",
            None if reset == "all" else following - 1,
            keeps_saved_rate=reset in ("none", "states"),
            resets=reset in ("all", "states"),
        )


FRAMEWORK = OpenNmt()
