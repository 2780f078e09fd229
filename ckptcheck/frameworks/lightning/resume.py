"""What Lightning does with a checkpoint's training state."""

from __future__ import annotations

from ckptcheck.conventions.resuming import Resume, SavedRun, as_count, table_at


def resume(run: SavedRun) -> Resume:
    records = run.state.records
    progress = table_at(records, "loops", "fit_loop", "epoch_progress", "current")
    effect = "Trainer.fit(ckpt_path=...) would stop with a KeyError; it was saved with save_weights_only"
    return Resume(
        "Lightning", effect, as_count(records.get("global_step")), as_count(progress.get("processed"))
    )
