"""A checkpoint that lies in the save folder is resumed before anything else, whichever run left it there."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence

from ckptcheck.compare.differences import (
    Absent,
    Converted,
    FittedToAnother,
    LeftOver,
    NothingLoads,
    Renamed,
    Reshaped,
    Resized,
    RowsDiffer,
    SettingChanged,
    VocabularyOrder,
    VocabularySize,
)
from ckptcheck.compare.resume.facts import ResumeFact
from ckptcheck.compare.values import WrongChecksums
from ckptcheck.jobs.facts import PartSwitched, ResumedUnasked, SavedByEarlier, StartPassedOver
from ckptcheck.jobs.job import Job, RequiredPath
from ckptcheck.records.checkpoint import Checkpoint
from ckptcheck.records.facts import Fact
from ckptcheck.records.facts.files import Broken, TensorsNotInShards
from ckptcheck.records.facts.trainers import TrainerStops
from ckptcheck.records.settings import setting
from ckptcheck.shell.disk import shown
from ckptcheck.shell.words import is_known, spelled

# Each of these says that the file is another model's. The first is the nearest to the cause.
_OTHER_MODEL = (
    SettingChanged,
    PartSwitched,
    NothingLoads,
    VocabularySize,
    RowsDiffer,
    VocabularyOrder,
    FittedToAnother,
    Resized,
    Reshaped,
    Converted,
    Absent,
    LeftOver,
    Renamed,
)


def as_leftover(job: Job, need: RequiredPath, facts: Sequence[Fact]) -> list[Fact]:
    """All that does not fit as one fact, since a new folder cures it all. Empty if the file fits."""
    misfits = [
        fact for kind in _OTHER_MODEL for fact in facts if type(fact) is kind and fact.severity != "note"
    ]
    if not misfits:
        return []
    first, *others = sorted(misfits, key=lambda fact: not fact.is_error)
    rest = [fact for fact in facts if fact not in misfits and not isinstance(fact, ResumeFact | TrainerStops)]
    return [first.given(ResumedUnasked(job, shown(need.path), True, others)), *rest]


def unasked(job: Job, need: RequiredPath, fact: Fact) -> Fact:
    """No flag names the file, so say why it matters, and how to do without it."""
    stops_resume = fact.is_error and isinstance(
        fact, Broken | TensorsNotInShards | WrongChecksums | ResumeFact | TrainerStops
    )
    return fact.given(ResumedUnasked(job, shown(need.path))) if stops_resume else fact


def switched_parts(job: Job, checkpoint: Checkpoint) -> Iterator[Fact]:
    for switch in job.trainer.part_switches:
        saved, asked = setting(checkpoint.settings, switch), job.options.get(switch)
        was, now = str(saved).lower() == "true", asked is not None and asked.text.lower() == "true"
        # Any other value is for the script to make sense of.
        if saved is not None and was != now and (now or asked is None):
            yield PartSwitched(checkpoint.path, switch, was)


def overridden_start(job: Job, need: RequiredPath, checkpoint: Checkpoint) -> list[Fact]:
    """A start that is passed over is healthy only for a restart of the run that began from it."""
    for name in job.trainer.starting_points:
        asked, began = job.options.get(name), setting(checkpoint.settings, name)
        if (
            asked
            and is_known(asked.text)
            and not (isinstance(began, str) and _is_same(job, began, asked.text))
        ):
            return [StartPassedOver(spelled(shown(need.path)), job, asked, began)]
    return []


def left_by_earlier(job: Job, need: RequiredPath, earlier: Sequence[Job]) -> list[Fact]:
    """The same mistakes, where the other run is an earlier command of this script."""
    other = next((other for other in reversed(earlier) if other.save == job.save), None)
    if other is None:
        return []
    name, origin, trainer = spelled(shown(need.path)), other.command.words[0].spot, job.trainer
    is_loop = origin == job.command.words[0].spot
    if changed := _changed(job, other, trainer.model_flags):
        return [SavedByEarlier(None, job, name, None if is_loop else origin, changed)]
    asked = job.options.get(*trainer.starting_points)
    if asked and _changed(job, other, trainer.starting_points):
        return [StartPassedOver(name, job, asked, saved_by=origin)]
    goes_on_longer = not trainer.end_flags or _changed(job, other, trainer.end_flags)
    if is_loop and not goes_on_longer and _changed(job, other, job.options.given):
        return [SavedByEarlier(None, job, name, None, None, severity="warning")]
    return []


def _changed(job: Job, other: Job, names: Iterable[str]) -> str | None:
    for name in names:
        ours, theirs = job.options.get(*name.split("|")), other.options.get(*name.split("|"))
        if (ours and ours.text) != (theirs and theirs.text) and (given := ours or theirs):
            return given.flag
    return None


def _is_same(job: Job, saved: str, given: str) -> bool:
    """The saved path may be from another machine, so its last two parts decide."""
    ends = [os.path.normpath(job.path(text)).split(os.sep)[-2:] for text in (saved, given)]
    return ends[0] == ends[1]
