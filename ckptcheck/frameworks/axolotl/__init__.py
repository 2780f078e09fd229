"""axolotl, which drives the Hugging Face Trainer from a config."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from ckptcheck.frameworks.base import Framework

if TYPE_CHECKING:
    from ckptcheck.jobs.trainer import Trainer


class Axolotl(Framework):
    programs = "axolotl"

    def trainers(self) -> Sequence[Trainer]:
        from ckptcheck.frameworks.axolotl.launch import TRAINER

        return [TRAINER]


FRAMEWORK = Axolotl()
