"""ImageCaptioning.pytorch and its forks, whose checkpoint is a folder of files named for the run."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from ckptcheck.frameworks.base import Framework

if TYPE_CHECKING:
    from ckptcheck.jobs.trainer import Trainer


class ImageCaptioning(Framework):
    def trainers(self) -> Sequence[Trainer]:
        from ckptcheck.frameworks.image_captioning.launch import TRAINER

        return [TRAINER]


FRAMEWORK = ImageCaptioning()
