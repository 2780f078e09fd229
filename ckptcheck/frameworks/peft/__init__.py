"""PEFT: adapters that go on top of a base model."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ckptcheck.frameworks.base import Framework
from ckptcheck.records.model import Model

if TYPE_CHECKING:
    from ckptcheck.targets.request import Request


class Peft(Framework):
    def model(self, request: Request) -> Model | None:
        if request.checkpoint and "adapter_config" in request.checkpoint.companions:
            from ckptcheck.frameworks.peft.model import load

            if model := load(request):
                return model
        file = request.json_file("config.json")
        if file and file.document and "peft_type" in file.document:
            from ckptcheck.frameworks.peft import untrained

            return untrained.load(request, file) or Model(file.source.path, settings=file.document)
        return None


FRAMEWORK = Peft()
