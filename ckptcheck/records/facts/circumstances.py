"""What commands know about facts of any kind."""

from __future__ import annotations

from ckptcheck.records.facts import Circumstance
from ckptcheck.records.source import Source


class InNewestSave(Circumstance):
    """Damage in the save that a restart would take, though an earlier one is intact."""

    topic = "circumstances.files"
    save: Source
    intact: str
    step: int | None


class InCopy(Circumstance):
    """Found in a copy that was checked under the name `staged`, before it became `out`."""

    topic = "circumstances.files"
    staged: str
    out: str


class OnOtherBase(Circumstance):
    """An adapter's own tokenizer does not fit the base that it was given."""

    topic = "circumstances.files"


class LoadedRenamed(Circumstance):
    """`ckptcheck.load` was asked to rename, or could be."""

    topic = "circumstances.files"
    is_asked: bool


class LoadIsRestricted(Circumstance):
    """The file is read with `weights_only`, which refuses the classes that it names."""

    topic = "trainers"
    loader: str
    advice: str
