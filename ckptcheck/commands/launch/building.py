"""`launch --build`: run the job's own program without weights, to get the model that a restore meets."""

from __future__ import annotations

import os
import shutil
from dataclasses import replace
from functools import partial

from ckptcheck.commands.experiments import with_experiments
from ckptcheck.commands.launch.watching import is_watched
from ckptcheck.frameworks import conventions_of
from ckptcheck.jobs.job import Job
from ckptcheck.records.checkpoint import Checkpoint
from ckptcheck.records.errors import CannotCheck
from ckptcheck.records.findings import Skipped
from ckptcheck.records.model import Model
from ckptcheck.records.options import DiffOptions
from ckptcheck.records.scripts import Observation, ScriptModel
from ckptcheck.shell.disk import shown
from ckptcheck.shell.words import is_known
from ckptcheck.targets import command
from ckptcheck.targets.built import with_vocabularies
from ckptcheck.targets.interpreter import python_for

# What the launcher, which has been taken off, would have set for its first process.
_ONE_RANK = {"RANK": "0", "LOCAL_RANK": "0", "WORLD_SIZE": "1", "LOCAL_WORLD_SIZE": "1"}


def built_by(job: Job, described: Model, checkpoint: Checkpoint, options: DiffOptions) -> Model:
    """`described` is what the flags say of the model, and stands where the program does not get so far."""
    try:
        build = partial(command.load, _command(job, options), checkpoint)
        model = with_experiments(checkpoint, build(options), options, build)
    except CannotCheck as obstacle:
        gap = Skipped(f"the model that {job.program} builds", str(obstacle), "restore")
        return replace(described, remarks=(*described.remarks, gap))
    return with_vocabularies(model, described.vocabularies, conventions_of(checkpoint))


def as_observed(job: Job, seen: Observation, described: Model, checkpoint: Checkpoint) -> Model | None:
    """The model that was seen to take all of the checkpoint without a misfit, and so needs no further run."""
    file = next((each for each in seen.files if each.path == os.path.realpath(checkpoint.path)), None)
    if file is None or not file.is_exact or len(file.models) != 1:
        return None
    ((name, tensors),) = file.models.items()
    if [each.shape for each in tensors] != [each.shape for each in checkpoint.tensors.values()]:
        return None
    return ScriptModel(
        f"{shown(job.code.path)}'s {name}",
        tensors=dict(zip(checkpoint.tensors, tensors, strict=True)),
        vocabularies=described.vocabularies,
        settings=seen.settings,
        built_with=("flags",),
        has_run_settings=True,
        is_loaded=True,
    )


def observe(job: Job, options: DiffOptions) -> Observation:
    try:
        return command.observe(_command(job, options), options)
    except CannotCheck as obstacle:
        return Observation(failure=str(obstacle))


def _command(job: Job, options: DiffOptions) -> command.TrainingCommand:
    words = [word.text for word in job.command.words]
    if not all(map(is_known, (*words, job.command.folder))):
        raise CannotCheck("only running the script could tell all of its command; use diff --build with that")
    variables = {name: value for name, value in job.command.environment.items() if is_known(value)}
    is_file = os.path.isfile(os.path.join(job.command.folder, words[0]))
    if not (is_file or words[0].endswith(".py") or shutil.which(words[0], path=variables.get("PATH"))):
        is_module = all(part.isidentifier() for part in words[0].split("."))
        words = [python_for("torch", options), "-m", *words] if is_module else words
    variables |= _ONE_RANK if job.command.ranks else {}
    return command.TrainingCommand(words, job.command.folder, variables, is_watched(job))
