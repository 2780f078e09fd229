"""Megatron-LM."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from ckptcheck.conventions.general import Conventions
from ckptcheck.frameworks.base import Framework

if TYPE_CHECKING:
    from ckptcheck.conventions.resuming import Resume, SavedRun
    from ckptcheck.jobs.trainer import Trainer
    from ckptcheck.records.checkpoint import Checkpoint


class MegatronConventions(Conventions):
    name = "Megatron"
    allows_padding = True


class Megatron(Framework):
    def conventions(self, checkpoint: Checkpoint) -> Conventions | None:
        return (
            MegatronConventions(checkpoint) if "make_vocab_size_divisible_by" in checkpoint.settings else None
        )

    def resume(self, run: SavedRun) -> Resume | None:
        if "tensor_model_parallel_size" not in run.saved or "iteration" not in run.state.records:
            return None
        from ckptcheck.conventions.resuming import Resume, as_count

        return Resume(
            "Megatron",
            "Megatron would stop, unless it is given --no-load-optim or --finetune",
            as_count(run.state.records["iteration"]),
            keeps_saved_rate=False,
        )

    def trainers(self) -> Sequence[Trainer]:
        from ckptcheck.frameworks.megatron.launch import TRAINER

        return [TRAINER]


FRAMEWORK = Megatron()
