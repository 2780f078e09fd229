"""NVIDIA NeMo."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from ckptcheck.frameworks.base import Framework

if TYPE_CHECKING:
    from ckptcheck.conventions.general import Conventions
    from ckptcheck.jobs.trainer import Trainer
    from ckptcheck.records.checkpoint import Checkpoint


class Nemo(Framework):
    def conventions(self, checkpoint: Checkpoint) -> Conventions | None:
        if "nemo_config" not in checkpoint.companions:
            return None
        from ckptcheck.frameworks.nemo.conventions import speech_conventions

        return speech_conventions(checkpoint)

    def trainers(self) -> Sequence[Trainer]:
        from ckptcheck.frameworks.nemo.launch import TRAINER

        return [TRAINER]


FRAMEWORK = Nemo()
