"""TRL, whose trainers encode raw text before the Hugging Face Trainer sees it."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ckptcheck.frameworks.base import Framework

if TYPE_CHECKING:
    from ckptcheck.jobs.job import Job, RequiredPath
    from ckptcheck.records.raw_text import TextPlan


class Trl(Framework):
    def text_plan(self, job: Job, data: RequiredPath) -> TextPlan | None:
        from ckptcheck.frameworks.trl.text import text_plan

        return text_plan(job)


FRAMEWORK = Trl()
