"""timm: image models whose config names the network and its head."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ckptcheck.frameworks.base import Framework

if TYPE_CHECKING:
    from ckptcheck.records.model import Model
    from ckptcheck.targets.request import Request


class Timm(Framework):
    def model(self, request: Request) -> Model | None:
        file = request.json_file("config.json")
        config = file.document if file else None
        if not (
            file and config and "pretrained_cfg" in config and isinstance(config.get("architecture"), str)
        ):
            return None
        from ckptcheck.frameworks.timm.model import load

        return load(file, config)


FRAMEWORK = Timm()
