"""fairseq, as of 0.12.2 and back to 0.6."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from ckptcheck.frameworks.base import Framework

if TYPE_CHECKING:
    from ckptcheck.conventions.general import Conventions
    from ckptcheck.conventions.resuming import Resume, SavedRun
    from ckptcheck.jobs.trainer import Trainer
    from ckptcheck.records.checkpoint import Checkpoint
    from ckptcheck.records.model import Model
    from ckptcheck.targets.request import Request


class Fairseq(Framework):
    programs = r"fairseq-[\w-]+"

    def conventions(self, checkpoint: Checkpoint) -> Conventions | None:
        saved = checkpoint.saved
        has_settings = "args" in saved or "cfg" in saved
        if "optimizer_history" not in saved and not ("extra_state" in saved and has_settings):
            return None
        from ckptcheck.frameworks.fairseq.conventions import FairseqConventions

        return FairseqConventions(checkpoint)

    def model(self, request: Request) -> Model | None:
        if not request.options.flags or not request.source.is_dir():
            return None
        from ckptcheck.frameworks.fairseq.model import load

        return load(request)

    def resume(self, run: SavedRun) -> Resume | None:
        if "optimizer_history" not in run.state.records:
            return None
        from ckptcheck.frameworks.fairseq.resume import resume

        return resume(run)

    def trainers(self) -> Sequence[Trainer]:
        from ckptcheck.frameworks.fairseq.launch import READER, TRAINER

        return [READER, TRAINER]


FRAMEWORK = Fairseq()
