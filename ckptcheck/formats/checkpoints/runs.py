"""A run's output folder: many checkpoints, of which a restart takes the newest."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from ckptcheck.formats.checkpoints import read_checkpoint
from ckptcheck.formats.checkpoints.companions import check_state_files
from ckptcheck.formats.checkpoints.folders import SAVE_FOLDER, loose_files
from ckptcheck.formats.checkpoints.hub_folder import entry_files
from ckptcheck.formats.checkpoints.parts import by_name, read_table, side_by_side
from ckptcheck.formats.checkpoints.rank_names import is_one_save, tracked_folder
from ckptcheck.formats.checkpoints.zero import tagged_folder
from ckptcheck.formats.pickles.values import members, scalar, sequence
from ckptcheck.records.checkpoint import Checkpoint
from ckptcheck.records.errors import CannotCheck, Fault, NoCheckpoint, broken
from ckptcheck.records.facts import Fact
from ckptcheck.records.source import Source
from ckptcheck.records.wording import listing

MAX_OPENED = 100
MAX_REMOTE_OPENED = 16

_NOT_A_SAVE = re.compile(r".*\.distcp|.*_(model|optim)_states\.pt")
_LAST = re.compile(r"(^|[-_.])(last|latest)([-_.]|$)|^model\.")
_TEMPORARY = re.compile(r"(^|[-_.])(tmp|temp|part|incomplete)([-_.]|$)")
_STEP_IN_NAME = re.compile(r"(?:step|iter|update)s?[-_=]?(\d{1,18})|^checkpoint(?:-|_\d+_)(\d{1,18})")
_NUMBER = re.compile(r"\d{1,18}")
_STEP_KEYS = ("global_step", "global_steps", "num_updates", "step", "steps", "iteration", "iter", "iter_num")
_WRITTEN_FIRST = re.compile(r"(\w+_)?config\.json|training_args\.bin|rng_state.*|\.tmp.*|.*\.tmp")
_NO_WEIGHTS = "no weights were found directly in it"
_RESUME_ROLES = ("optimizer", "scheduler", "trainer_state")


class Save(NamedTuple):
    source: Source
    step: int | None
    # What keeps it from being whole.
    fault: Fact | None = None
    # The roles of the files for resuming that it has, and their names.
    state_files: Mapping[str, str] = {}


class Run(NamedTuple):
    # Oldest first, as far as their steps, names and dates tell.
    saves: list[Save]
    # Those past the limit, or in a format that is not read, with the reason.
    unopened: dict[str, str]
    # The name in the folder's own pointer to its latest save, where it has one.
    pointed_at: str | None = None

    @property
    def newest(self) -> Save | None:
        """What a restart would pick: never a temporary file."""
        saves = [save for save in self.saves if self.pointed_at in (None, save.source.name)]
        return next((s for s in reversed(saves) if not _TEMPORARY.search(s.source.name)), None)

    @property
    def newest_whole(self) -> Save | None:
        whole = [save for save in self.saves if save.fault is None]
        return next((s for s in reversed(whole) if not _TEMPORARY.search(s.source.name)), None)


def find_saves(folder: Source) -> list[Source]:
    """Empty for a folder that is one checkpoint and no more."""
    files = by_name(folder)
    inner = [file for name, file in files.items() if SAVE_FOLDER.fullmatch(name) and file.is_dir()]
    if "training_args.bin" in files and "latest" in files:
        return []  # One save of the Trainer, with DeepSpeed's part of it below.
    # What lies beside a Hugging Face model is spare: no loader takes it.
    loose = [] if entry_files(files) else loose_files(files)
    loose = [file for file in loose if not _NOT_A_SAVE.fullmatch(file.name)]
    if not (inner or loose) and "checkpoints" in files and files["checkpoints"].is_dir():
        return find_saves(files["checkpoints"]) or loose_files(by_name(files["checkpoints"]))
    if not inner and is_one_save(file.name for file in loose):
        return []
    return [*inner, *loose] if inner or len(loose) > 1 else []


def read_run(folder: Source, sources: Sequence[Source]) -> Run:
    most = MAX_OPENED if folder.is_local else MAX_REMOTE_OPENED
    ordered = sorted(sources, key=_by_name_and_date)
    unopened = {source.name: f"only the newest {most} are opened" for source in ordered[:-most]}
    saves = []
    for source, found in zip(ordered[-most:], side_by_side(_open, ordered[-most:], folder), strict=True):
        if isinstance(found, Save):
            saves.append(found)
        else:
            unopened[source.name] = found
    files = by_name(folder)
    tagged = tagged_folder(files) or tracked_folder(files)
    return Run(list(_with_gaps_found(_by_step(saves))), unopened, tagged.name if tagged else None)


def _open(source: Source) -> Save | str:
    try:
        checkpoint = read_checkpoint(source)
        check_state_files(checkpoint)
        step = _saved_step(checkpoint)
    except Fault as fault:
        return Save(source, _named_step(source), fault.fact)
    except NoCheckpoint:
        return _open_several(source)
    except CannotCheck as obstacle:
        return str(obstacle)
    if not checkpoint.tensors:
        return _NO_WEIGHTS
    errors = (remark for remark in checkpoint.remarks if isinstance(remark, Fact) and remark.is_error)
    error = next(errors, None)
    held = {role: file.name for role, file in checkpoint.companions.items() if role in _RESUME_ROLES}
    return Save(source, _named_step(source) if step is None else step, error, held)


def _open_several(folder: Source) -> Save | str:
    """A folder with no one set of weights: a GAN's two networks, samples, or a save that had just begun."""
    files = by_name(folder)
    saves = [save for file in loose_files(files) if isinstance(save := _open(file), Save)]
    if saves:
        return Save(folder, _named_step(folder), next((save.fault for save in saves if save.fault), None))
    if all(map(_WRITTEN_FIRST.fullmatch, files)) and not folder.name.isdigit():
        fault = broken(folder, "holds no weights, as when a save is cut off at its start")
        return Save(folder, _named_step(folder), fault.fact)
    return _NO_WEIGHTS


def _saved_step(checkpoint: Checkpoint) -> int | None:
    saved = checkpoint.saved
    history = sequence(saved.get("optimizer_history")) or [None]
    tables: list[Any] = [saved, members(saved.get("infos")), members(history[-1])]
    if "trainer_state" in checkpoint.companions:
        tables.insert(0, read_table(checkpoint.companions["trainer_state"]))
    steps = (scalar(table.get(key)) for table in tables if table for key in _STEP_KEYS)
    return next((step for step in steps if type(step) is int), None)


def _named_step(source: Source) -> int | None:
    found = _STEP_IN_NAME.search(source.name)
    return int(found[1] or found[2]) if found else None


def _by_name_and_date(source: Source) -> tuple[bool, list[int], float]:
    """Names go before dates, which a copy changes."""
    date = os.path.getmtime(source.path) if source.is_local else 0.0
    step = _named_step(source)
    numbers = [int(digits) for digits in _NUMBER.findall(source.name)] if step is None else [step]
    return bool(_LAST.search(source.name)), numbers, date


def _by_step(saves: Sequence[Save]) -> list[Save]:
    """A save whose step is not known stays right after the one that its name puts before it."""
    steps, step = [], -1
    highest: dict[str, int] = {}
    for save in saves:
        pattern = _NUMBER.sub("", save.source.name)
        if save.step is not None:
            step, highest[pattern] = max(step, save.step), save.step
        guess = step if _LAST.search(save.source.name) else highest.get(pattern, step)
        steps.append(guess if save.step is None else save.step)
    return [save for _, save in sorted(zip(steps, saves, strict=True), key=lambda pair: pair[0])]


def _with_gaps_found(saves: Sequence[Save]) -> Iterator[Save]:
    """The files of one save are written in turn, so the newest may lack some that the one before has."""
    yield from saves[:-1]
    for newest in saves[-1:]:
        pattern = _NUMBER.sub("", newest.source.name)
        alike = [s for s in saves[:-1] if not s.fault and _NUMBER.sub("", s.source.name) == pattern]
        before = alike[-1].state_files if alike and not newest.fault and newest.source.is_dir() else {}
        if lacking := [name for role, name in before.items() if role not in newest.state_files]:
            damage = f"lacks {listing(lacking)}, which {alike[-1].source.name} has"
            newest = newest._replace(fault=broken(newest.source, damage).fact)
        yield newest
