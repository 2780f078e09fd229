"""Which of a job's flags name what it reads, and where it writes."""

from __future__ import annotations

import os
import re

from ckptcheck.config.options import OFF, Option, plain
from ckptcheck.files.paths import is_within
from ckptcheck.files.suffixes import CHECKPOINT_SUFFIXES
from ckptcheck.jobs import common_flags as table
from ckptcheck.jobs.contents import is_model_folder
from ckptcheck.jobs.job import Job, RequiredPath, names_in
from ckptcheck.jobs.trainer import Flag
from ckptcheck.shell.disk import Change
from ckptcheck.shell.programs import INLINE_CODE
from ckptcheck.shell.words import is_known


def read_flags(job: Job) -> None:
    """Those of its trainer, and then those that any program may have."""
    unfound = []
    for flags in (job.trainer.flags, table.COMMON_FLAGS):
        for name, flag in flags.items():
            for option in job.options.every(name):
                if plain(option.flag) not in job.taken:
                    job.taken.add(plain(option.flag))
                    if not _read_flag(job, option, flag):
                        unfound.append((flag.role, option))
    job.unfound += unfound
    job.taken -= {plain(option.flag) for _, option in unfound}


def _read_flag(job: Job, option: Option, flag: Flag) -> bool:
    """False where it asks for something, and its value is neither a path nor a keyword."""
    start = len(job.needs)
    job.read(option, flag)
    if len(job.needs) == start:
        return option in job.keywords or option.text.lower() in OFF
    read, job.needs[start:] = job.needs[start:], []
    for need in read:
        if flag.or_saves and _may_be_output(job, need):
            _take_as_output(job, need)
        elif flag.absent == "either" and need.found.state in ("absent", "empty") and _is_own(job, need):
            job.is_first_run = True
        elif flag.role == "data" and need.found.state != "present" and "download" in job.code.names:
            job.needs.append(need._replace(severity="note", is_guess=True))
        else:
            job.needs.append(need)
    return True


def _may_be_output(job: Job, need: RequiredPath) -> bool:
    """For a flag that other programs use for the place that they save to."""
    if job.writes_at(need.path):
        return True
    if need.found.state == "present" and _is_one_model(job, need):
        return False
    is_read = job.loads(need.path) or re.search(table.READERS, job.program)
    return not is_read and not _saves_elsewhere(job, need)


def _take_as_output(job: Job, need: RequiredPath) -> None:
    job.save = job.save or need.path
    if job.writes_at(need.path):
        return
    if need.found.state != "present":
        job.needs.append(need._replace(severity="note"))
    elif any(name.endswith(CHECKPOINT_SUFFIXES) for name in names_in(need.found.path)):
        # It may load one of them.
        job.needs.append(need._replace(role="file", is_guess=True))


def _is_one_model(job: Job, need: RequiredPath) -> bool:
    path = need.found.path
    return not os.path.isdir(path) or (is_model_folder(path) and job.save != need.path)


def _saves_elsewhere(job: Job, need: RequiredPath) -> bool:
    return (
        job.save is not None
        and not is_within(need.path, job.save)
        and need.path.endswith(CHECKPOINT_SUFFIXES)
    )


def _is_own(job: Job, need: RequiredPath) -> bool:
    """Whether it names what this run would save, in a folder that holds no checkpoint yet."""
    resumes = need.role == "resume" or need.path == job.save
    if not (resumes and job.save and is_within(need.path, job.save)):
        return False
    return not any(name.endswith(CHECKPOINT_SUFFIXES) for name in names_in(os.path.dirname(need.path)))


def record_writes(job: Job) -> None:
    command, trainer, disk = job.command, job.trainer, job.disk
    spot, certain = command.words[0].spot, command.depends_on is None
    if job.save:
        suffix = job.options.text("checkpoint_suffix") or ""
        names = trainer.saved_names and trainer.saved_names.replace("SUFFIX", re.escape(suffix))
        # `--output .` says little about any one path.
        is_broad = names is None and is_within(command.folder, job.save)
        disk.record(
            job.save,
            Change("maybe" if is_broad else "write", spot, names=names),
            certain and not job.options.get("no_save"),
        )
    if trainer is not table.ANY_PROGRAM and (job.save or not trainer.saves):
        return
    read = {need.path for need in job.needs if need.severity != "note" and need.role != "vocab"}
    read -= {need.path for need in job.needs if need.is_guess}
    for word in [*job.options.positional, *(o.word for o in job.options.given.values() if not o.is_switch)]:
        path = job.path(word.text)
        if is_known(path) and path not in read and path != job.save and not is_within(command.folder, path):
            disk.record(path, Change("maybe", spot))
    if job.save:
        return
    code = " ".join(word.text for word in command.words[1:2]) if job.program == INLINE_CODE else ""
    trains = job.of("weights", "resume") or re.search("train|finetune", job.program)
    checkpoint = f".*({'|'.join(map(re.escape, CHECKPOINT_SUFFIXES))})"
    if re.search(table.PRODUCERS, job.program) or re.search(table.WRITING_CODE, code):
        disk.record_anywhere(spot)
    elif re.search(table.DATA_PRODUCERS, job.program):
        disk.record_anywhere(spot, f"(?!{checkpoint}$).*")
    elif trains and not re.search(table.READERS, job.program):
        disk.record_anywhere(spot, rf"{checkpoint}|[^.]*")
