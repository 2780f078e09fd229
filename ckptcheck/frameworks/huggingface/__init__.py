"""Hugging Face's transformers, and its Trainer."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from ckptcheck.formats.model_config import is_model_config
from ckptcheck.frameworks.base import Framework

if TYPE_CHECKING:
    from ckptcheck.conventions.general import Conventions
    from ckptcheck.conventions.resuming import Resume, SavedRun
    from ckptcheck.jobs.trainer import Trainer
    from ckptcheck.records.checkpoint import Checkpoint
    from ckptcheck.records.model import Model
    from ckptcheck.targets.request import Request


class HuggingFace(Framework):
    def conventions(self, checkpoint: Checkpoint) -> Conventions | None:
        if not is_model_config(checkpoint.settings):
            return None
        from ckptcheck.frameworks.huggingface.conventions import TransformersConventions

        return TransformersConventions(checkpoint)

    def model(self, request: Request) -> Model | None:
        file = request.json_file("config.json")
        if file is None or not file.document:
            return None
        is_plain = isinstance(file.document.get("model_type"), str) and file.source.name == "config.json"
        if not is_model_config(file.document) and not (is_plain and request.options.model_class):
            return None
        from ckptcheck.frameworks.huggingface.model import load

        return load(request, file.source, file.document)

    def resume(self, run: SavedRun) -> Resume | None:
        if run.state.records.keys().isdisjoint(("trainer_state", "training_args")):
            return None
        from ckptcheck.frameworks.huggingface.resume import resume

        return resume(run)

    def trainers(self) -> Sequence[Trainer]:
        from ckptcheck.frameworks.huggingface.launch import HF_TRAINER

        return [HF_TRAINER]


FRAMEWORK = HuggingFace()
