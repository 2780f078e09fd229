"""diffusers and kohya: LoRA files that come with no config."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ckptcheck.frameworks.base import Framework

if TYPE_CHECKING:
    from ckptcheck.records.model import Model
    from ckptcheck.targets.request import Request


class Diffusers(Framework):
    def model(self, request: Request) -> Model | None:
        checkpoint = request.checkpoint
        if request.is_code or checkpoint is None or not any("lora" in name for name in checkpoint.tensors):
            return None
        from ckptcheck.frameworks.diffusers.lora import on_base

        return on_base(checkpoint, request.source)


FRAMEWORK = Diffusers()
