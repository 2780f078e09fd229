"""diffusers and kohya: LoRA files that come with no config."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ckptcheck.frameworks.base import Framework

if TYPE_CHECKING:
    from ckptcheck.records.checkpoint import Checkpoint
    from ckptcheck.records.model import Model
    from ckptcheck.targets.request import Request


class Diffusers(Framework):
    def model(self, request: Request) -> Model | None:
        checkpoint = request.checkpoint
        if request.is_code or checkpoint is None or not _names_lora(checkpoint):
            return None
        from ckptcheck.frameworks.diffusers.lora import on_base

        return on_base(checkpoint, request.source)

    def is_bare_adapter(self, checkpoint: Checkpoint) -> bool:
        if "adapter_config" in checkpoint.companions or not _names_lora(checkpoint):
            return False
        from ckptcheck.frameworks.diffusers.lora import holds_only_lora

        return holds_only_lora(checkpoint)


def _names_lora(checkpoint: Checkpoint) -> bool:
    return any("lora" in name for name in checkpoint.tensors)


FRAMEWORK = Diffusers()
