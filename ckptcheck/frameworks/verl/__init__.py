"""verl."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from ckptcheck.frameworks.base import Framework

if TYPE_CHECKING:
    from ckptcheck.conventions.resuming import Resume, SavedRun
    from ckptcheck.jobs.trainer import Trainer


class Verl(Framework):
    def resume(self, run: SavedRun) -> Resume | None:
        models = [name for name in run.files if name.startswith("model_world_size_")]
        if not models:
            return None
        from ckptcheck.conventions.resuming import Resume, as_count

        return Resume(
            "verl",
            "verl would stop, unless its checkpoint.load_contents leaves the optimizer out",
            as_count(run.state.records.get("global_step")),
            ranks=len(models),
            is_sharded=any(name.startswith("optim_world_size_") for name in run.files),
        )

    def trainers(self) -> Sequence[Trainer]:
        from ckptcheck.frameworks.verl.launch import TRAINER

        return [TRAINER]


FRAMEWORK = Verl()
