"""What a framework may tell ckptcheck. Each method is optional."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ckptcheck.conventions.general import Conventions
    from ckptcheck.conventions.resuming import Resume, SavedRun
    from ckptcheck.jobs.job import Job, RequiredPath
    from ckptcheck.jobs.trainer import Trainer
    from ckptcheck.records.checkpoint import Checkpoint
    from ckptcheck.records.model import Model
    from ckptcheck.records.raw_text import TextPlan
    from ckptcheck.targets.request import Request


class Framework:
    """Every check asks every framework, so a method imports its folder's other files only once it applies."""

    # A pattern for the names of its programs, by which they are found behind a launcher's options.
    programs = ""

    def conventions(self, checkpoint: Checkpoint) -> Conventions | None:
        """For a checkpoint that it saved: its embeddings, added tokens and special ids."""
        return None

    def model(self, request: Request) -> Model | None:
        """For a target that is its config."""
        return None

    def is_bare_adapter(self, checkpoint: Checkpoint) -> bool:
        """Whether it is an adapter without a config, for which `model` takes a base as the target."""
        return False

    def resume(self, run: SavedRun) -> Resume | None:
        """For a run that it saved: what a resume does with that state."""
        return None

    def trainers(self) -> Sequence[Trainer]:
        """Its programs, and the flags with which they name what they restore, read and save."""
        return ()

    def text_plan(self, job: Job, data: RequiredPath) -> TextPlan | None:
        """For a job of its own: how it would encode and cut that data, if it is raw text."""
        return None
