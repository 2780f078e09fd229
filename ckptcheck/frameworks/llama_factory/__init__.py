"""LLaMA-Factory, which drives the Hugging Face Trainer from a config."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from ckptcheck.frameworks.base import Framework

if TYPE_CHECKING:
    from ckptcheck.jobs.trainer import Trainer


class LlamaFactory(Framework):
    programs = "llamafactory-cli|lmf"

    def trainers(self) -> Sequence[Trainer]:
        from ckptcheck.frameworks.llama_factory.launch import TRAINER

        return [TRAINER]


FRAMEWORK = LlamaFactory()
