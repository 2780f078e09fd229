"""PyTorch Lightning."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from ckptcheck.frameworks.base import Framework

if TYPE_CHECKING:
    from ckptcheck.conventions.resuming import Resume, SavedRun
    from ckptcheck.jobs.trainer import Trainer


class Lightning(Framework):
    def resume(self, run: SavedRun) -> Resume | None:
        if "pytorch-lightning_version" not in run.state.records:
            return None
        from ckptcheck.frameworks.lightning.resume import resume

        return resume(run)

    def trainers(self) -> Sequence[Trainer]:
        from ckptcheck.frameworks.lightning.launch import SCRIPT, TRAINER

        return [TRAINER, SCRIPT]


FRAMEWORK = Lightning()
