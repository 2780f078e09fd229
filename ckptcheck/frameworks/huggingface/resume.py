"""What the Trainer does with a checkpoint's training state."""

from __future__ import annotations

import re

from ckptcheck.conventions.resuming import Resume, SavedRun, as_count, table_at


def resume(run: SavedRun) -> Resume:
    state, files = run.state, run.files
    progress, arguments = table_at(state.records, "trainer_state"), table_at(state.records, "training_args")
    afresh = "the Trainer would go on from the saved step with a new optimizer and schedule, without stopping"
    lacks = [] if progress else [("trainer_state.json", "the Trainer would stop with an error")]
    if state.optimizers and "scheduler" not in state.records:
        lacks.append(("scheduler.pt", afresh))
    names = ("per_device_train_batch_size", "gradient_accumulation_steps")
    return Resume(
        "the Trainer",
        afresh,
        as_count(progress.get("global_step")),
        as_count(progress.get("epoch")),
        as_count(progress.get("max_steps")),
        tuple(lacks),
        batching={name: arguments.get(name) for name in names},
        ranks=sum(bool(re.fullmatch(r"rng_state(_\d+)?\.pth", name)) for name in files) or None,
        is_sharded=any(name.startswith("global_step") for name in files),
        has_optimizer_folder=any(re.fullmatch(r"optimizer_\d+|optimizer\.bin", name) for name in files),
    )
