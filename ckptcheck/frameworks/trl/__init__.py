"""TRL, whose trainers encode raw text before the Hugging Face Trainer sees it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from ckptcheck.frameworks.base import Framework

if TYPE_CHECKING:
    from ckptcheck.jobs.job import Job, RequiredPath
    from ckptcheck.jobs.trainer import Trainer
    from ckptcheck.records.raw_text import TextPlan


class Trl(Framework):
    programs = "trl"

    def trainers(self) -> Sequence[Trainer]:
        from ckptcheck.frameworks.trl.launch import TRAINER

        return [TRAINER]

    def text_plan(self, job: Job, data: RequiredPath) -> TextPlan | None:
        from ckptcheck.frameworks.trl.text import text_plan

        return text_plan(job)


FRAMEWORK = Trl()
