"""Which programs `launch --build` runs until they would train, and which of their gaps that closes."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence

from ckptcheck.commands.launch.plain_files import inputs_among, texts_in
from ckptcheck.commands.launch.plan import LaunchPlan
from ckptcheck.config.options import Options
from ckptcheck.files.suffixes import CHECKPOINT_SUFFIXES
from ckptcheck.files.text import DOCUMENT_SUFFIXES, read_document
from ckptcheck.jobs import common_flags as table
from ckptcheck.jobs.job import Job, RequiredPath
from ckptcheck.records.errors import CannotCheck
from ckptcheck.records.source import Source
from ckptcheck.shell.disk import Disk, resolve
from ckptcheck.shell.words import Command, SourceSpan, Word

_PLAIN_LAUNCHER = re.compile(r"python[\d.]*|torchrun")


def is_watched(job: Job) -> bool:
    """A program that only fetches, prepares or serves is never run for what it might show."""
    if not job.code.path or job.options.get(*table.EVALUATES):
        return False
    if job.trains or job.trainer is not table.ANY_PROGRAM or re.search(table.TRAINERS, job.program):
        return True
    if re.search(f"{table.READERS}|{table.PRODUCERS}|{table.DATA_PRODUCERS}", job.program):
        return False
    is_typed = job.command.words[0].spot.path is None
    return is_typed or job.program == "main" or bool(job.of("weights", "resume"))


def silent_jobs(plan: LaunchPlan, words: Sequence[str]) -> list[Job]:
    """The Python program of a typed command that the plan has left out, since it names nothing."""
    place = next((place for place, word in enumerate(words) if word.endswith(".py")), None)
    if plan.jobs or place is None or (place and not _PLAIN_LAUNCHER.fullmatch(os.path.basename(words[0]))):
        return []
    own = tuple(Word(text, SourceSpan(None, b"", 0, 0)) for text in words[place:])
    command = Command(own, plan.folder, os.environ, ranks=1 if "torchrun" in words else None)
    code = plan.program_at(resolve(plan.folder, words[place]))
    job = Job(command, table.ANY_PROGRAM, Options(own[1:]), Disk(), plan.folder, code=code)
    return [job] if is_watched(job) else []


def named_inputs(need: RequiredPath) -> list[str]:
    """The checkpoints, vocabularies and data in a file of settings that is not known as the job's config."""
    if need.role != "file" or not need.path.lower().endswith(DOCUMENT_SUFFIXES):
        return []
    try:
        document = read_document(Source(need.found.path))
    except (CannotCheck, OSError):
        return []  # The check of that file says why.
    return inputs_among(texts_in(document))


def names_weights(need: RequiredPath) -> bool:
    return any(text.endswith(CHECKPOINT_SUFFIXES) for text in named_inputs(need))
