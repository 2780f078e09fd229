"""What reading a training command can show."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

from ckptcheck.config.options import Option
from ckptcheck.jobs.job import Job, Meant, RequiredPath
from ckptcheck.records.facts import Circumstance, Fact
from ckptcheck.shell.words import SourceSpan, Word


class AtWord(Circumstance):
    """The argument that leads to it. `depends_on` is a condition that only running could decide."""

    topic = "circumstances.launch"
    word: Word
    # Whether the fact is about a file that the argument names, and not about the argument itself.
    is_about_file: bool = False
    depends_on: SourceSpan | None = None


class ScriptMayCope(Circumstance):
    """What the program does, or may do, beyond a plain load."""

    topic = "circumstances.launch"
    how: Literal["resizes", "may resize", "own loop", "new head", "may adapt"]
    trainer: str


class ResumedUnasked(Circumstance):
    """A checkpoint in the save folder that no flag names. `others` are its further misfits."""

    topic = "circumstances.launch"
    job: Job
    checkpoint: str
    is_another_model: bool = False
    others: Sequence[Fact] = ()


class PathAbsent(Fact):
    """A path that a command needs. `repeats` are those that the same mistake makes absent too."""

    rule = "missing-file"
    need: RequiredPath
    folder: str
    meant: Meant | None
    repeats: list[str]
    link_to: str | None


class RelativeToRunFolder(Fact):
    """A relative path that is opened only after Hydra has changed to a new folder."""

    rule = "missing-file"
    flag: str
    meant: str
    effect: str


class ClashingFlags(Fact):
    """Two flags that the trainer refuses together."""

    rule = "resume-state"
    flag: str
    other: str
    effect: str
    advice: str


class WindowsLineEndings(Fact):
    """A shell script with CRLF."""

    rule = "broken-file"


class StrayFlags(Fact):
    """Flags on a line of their own, after the command that they were meant for has ended."""

    rule = "broken-file"
    flags: Sequence[str]


class PartSwitched(Fact):
    """A switch that adds a part to the model, and is set in one run only."""

    rule = "setting-changed"
    switch: str
    was: bool


class StartPassedOver(Fact):
    """A starting point that another run's checkpoint takes the place of.

    That run `began` elsewhere, or is the earlier command `saved_by`.
    """

    rule = "stale-file"
    topic = "circumstances.launch"
    job: Job
    start: Option
    began: str | None = None
    saved_by: SourceSpan | None = None


class SavedByEarlier(Fact):
    """A checkpoint that an earlier command or round saves in the same folder, with another `model_flag`."""

    topic = "circumstances.launch"
    job: Job
    checkpoint: str
    # None for an earlier round of the same loop.
    saved_by: SourceSpan | None
    model_flag: str | None

    @property
    def rule(self) -> str:
        return "setting-changed" if self.model_flag else "resume-state"


class DataSetUndefined(Fact):
    """A data set that the trainer's list of them gives no file for."""

    rule = "missing-file"
    topic = "training_command"
    name: str
    meant: str | None


class NotInDataFolder(Fact):
    """A data-bin without something that the task loads."""

    rule = "missing-file"
    topic = "training_command"
    lacking: Sequence[str]
    advice: str


class LoaderRefuses(Fact):
    """An intact checkpoint that is not in the form that the trainer loads."""

    rule = "broken-file"
    topic = "training_command"
    loader: str
    # The framework's account, which continues a sentence that starts with the path.
    lack: str
    advice: str


class PastedDash(Fact):
    """A flag that starts with the dash that a word processor makes of two hyphens."""

    rule = "broken-file"
    topic = "training_command"
    word: str
    meant: str


class CarriageReturn(Fact):
    """A CR that ends the path of `flag` or, where there is none, follows a backslash."""

    rule = "broken-file"
    topic = "training_command"
    flag: str | None
    effect: str


class HydraRefuses(Fact):
    """A command whose config Hydra does not compose."""

    rule = "broken-file"
    topic = "training_command"
    refusal: str


class ResumeIgnored(Fact):
    """A resume flag that never reaches the trainer."""

    rule = "resume-state"
    topic = "trainers"
    flag: str
    why: str
    advice: str


class FlagWithoutValue(Fact):
    """A flag that takes a path, and is followed by none."""

    rule = "broken-file"
    topic = "trainers"
    flag: str
    trainer: str


class SaveFolderRefused(Fact):
    """An output folder that the trainer will not start with. `why` continues after its path."""

    rule = "stale-file"
    topic = "trainers"
    trainer: str
    why: str
    advice: str
