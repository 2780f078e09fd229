"""torchtune."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from ckptcheck.frameworks.base import Framework

if TYPE_CHECKING:
    from ckptcheck.jobs.trainer import Trainer


class Torchtune(Framework):
    programs = "tune"

    def trainers(self) -> Sequence[Trainer]:
        from ckptcheck.frameworks.torchtune.launch import TRAINER

        return [TRAINER]


FRAMEWORK = Torchtune()
