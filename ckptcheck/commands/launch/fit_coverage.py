"""Has a restore met a model, a config that describes its tensors, or its own saved settings?"""

from __future__ import annotations

import os
from dataclasses import replace

from ckptcheck.compare.comparison import Comparison, compare
from ckptcheck.compare.matching import match_tensors
from ckptcheck.frameworks import conventions_of, frameworks
from ckptcheck.jobs.common_flags import ANY_PROGRAM
from ckptcheck.jobs.job import Job, RequiredPath
from ckptcheck.records.checkpoint import Checkpoint
from ckptcheck.records.log import Log
from ckptcheck.records.options import DiffOptions
from ckptcheck.records.roles import WORD_ROLES
from ckptcheck.records.wording import command, path_word
from ckptcheck.shell.disk import shown
from ckptcheck.shell.words import is_known
from ckptcheck.targets.request import Request


def check_own_config(checkpoint: Checkpoint, log: Log) -> bool:
    """Whether it is a folder with a config from which its loader builds the model."""
    config = checkpoint.companions.get("config")
    if config is None or not checkpoint.source.is_dir():
        return False
    conventions = conventions_of(checkpoint)
    request = Request(config, checkpoint, DiffOptions(may_start_framework=False), conventions=conventions)
    model = next(filter(None, (framework.model(request) for framework in frameworks())), None)
    if model is None:
        return False
    log.add(
        *compare(match_tensors(conventions, replace(model, vocabularies=(), bindings=()), ())).differences
    )
    log.check(f"the sizes in {config.path} against its tensors")
    return True


def log_what_was_met(
    job: Job, need: RequiredPath, comparison: Comparison, log: Log, build_command: str | None
) -> None:
    checkpoint, model = comparison.match.checkpoint, comparison.match.model
    if job.trainer.model_from == "folder" and not job.of("vocab"):
        # The model's own tokenizer is the only one that the command knows.
        log.accept("token-order")
    if need.role == "resume" and all(_is_older(p.new.path, checkpoint.path) for p in comparison.pairings):
        # A run that goes on finds the vocabulary as it was before the save.
        log.accept("token-order")
    if model.knows_every_tensor or comparison.errors:
        return
    settings = comparison.settings
    has_met_settings = bool(settings and settings.of_the_model)
    if not (settings and settings.shared):
        # Whether that matters is for the one gap below to say.
        log.accept("setting")
    # Such a program builds its model from what the checkpoint saved.
    is_self_built = job.code.reads_saved_settings or (need.role == "part" and job.trainer is not ANY_PROGRAM)
    if check_own_config(checkpoint, log):
        _log_absent_tokenizer(job, comparison, log)
    elif is_self_built and checkpoint.settings:
        log.check(f"that {checkpoint.path} has the saved settings that its model is built from")
    elif not (model.tensors or has_met_settings):
        why = "no setting of the command meets a saved one" if checkpoint.settings else "it saved no settings"
        what = f"whether {checkpoint.path} fits the script's model"
        run = dry_run_command(job)
        log.skip("restore", what, why, command=run and (build_command or run))


def _is_older(path: str, other: str) -> bool:
    return os.path.exists(path) and os.path.getmtime(path) < os.path.getmtime(other)


def _log_absent_tokenizer(job: Job, comparison: Comparison, log: Log) -> None:
    match = comparison.match
    has_words = any(embedding.role in WORD_ROLES for embedding in match.conventions.embeddings())
    is_start = [shown(need.found.path) for need in job.of("weights")] == [match.checkpoint.path]
    has_tokenizer = job.of("vocab") or match.model.vocabularies
    if job.trainer.model_from == "folder" and is_start and has_words and not has_tokenizer:
        why = f"{match.checkpoint.path} holds none, and no flag names one"
        log.skip("embedding-rows", "the tokenizer", why)


def dry_run_command(job: Job) -> str | None:
    """For a Python program that is at hand, with arguments that are all known."""
    words = [word.text for word in job.command.words]
    if not job.code.path or not all(map(is_known, words)):
        return None
    run = command("ckptcheck", "run", "--", "python", *words)
    folder = shown(job.command.folder)
    return run if folder == "." else f"(cd {command(path_word(folder))} && {run})"
