"""What a job's inputs can show against its own settings, where no model is compared."""

from __future__ import annotations

from collections.abc import Sequence

from ckptcheck.records.facts import Fact


class StatedSizeDiffers(Fact):
    """A setting that gives the model another number of rows than the job's vocabulary has tokens."""

    rule = "vocab-size"
    topic = "job_inputs"
    setting: str
    rows: int
    tokens: int


class OnlyExports(Fact):
    """The folder that a resume would look in, with weights and no training state."""

    rule = "resume-state"
    topic = "job_inputs"
    flag: str
    exports: Sequence[str]


class NoScalarHead(Fact):
    """A reward, critic or value model without the layer that gives its score."""

    rule = "missing-keys"
    topic = "job_inputs"
    flag: str
    is_adapter: bool
    # The tensor that the trainer is known to look for, and the file that it saves it in.
    wanted: tuple[str, str] | None
    trainer: str
