"""LLaMA-Factory, which drives the Hugging Face Trainer from a config."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from ckptcheck.frameworks.base import Framework

if TYPE_CHECKING:
    from ckptcheck.jobs.job import Job, RequiredPath
    from ckptcheck.jobs.trainer import Trainer
    from ckptcheck.records.raw_text import TextPlan


class LlamaFactory(Framework):
    programs = "llamafactory-cli|lmf"

    def trainers(self) -> Sequence[Trainer]:
        from ckptcheck.frameworks.llama_factory.launch import TRAINER

        return [TRAINER]

    def text_plan(self, job: Job, data: RequiredPath) -> TextPlan | None:
        if job.trainer.name != "LLaMA-Factory" or not data.entry:
            return None
        from ckptcheck.frameworks.llama_factory.text import text_plan

        return text_plan(job, data.entry)


FRAMEWORK = LlamaFactory()
