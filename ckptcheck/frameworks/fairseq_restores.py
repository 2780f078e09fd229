"""Which file fairseq restores. The order is that of its `checkpoint_utils.load_checkpoint`."""

from __future__ import annotations

import os
import re

from ckptcheck.config.options import Option
from ckptcheck.frameworks.job import Job, names_in
from ckptcheck.frameworks.restore_flags import (
    DATA_FOLDER_NAMES,
    FAIRSEQ_DATA,
    FAIRSEQ_HYDRA,
    FAIRSEQ_LAST,
    FAIRSEQ_RESETS,
    FILE_ONLY,
    Flag,
    Role,
)
from ckptcheck.records.findings import Finding, Fix
from ckptcheck.records.wording import command
from ckptcheck.shell.words import is_known, unknown


def training(job: Job) -> None:
    if re.fullmatch(FAIRSEQ_HYDRA, job.program):
        _enter_run_folder(job)
    data(job)
    restore, finetune, once = (
        job.take(name) for name in ("restore_file", "finetune_from_model", "continue_once")
    )
    usual, restore = (restore, None) if restore and restore.text == FAIRSEQ_LAST else (None, restore)
    resets = [option for name in FAIRSEQ_RESETS if (option := job.options.get(name))]
    if finetune and (clash := restore or next(iter(resets), None)):
        message = f"{finetune.flag} cannot be given together with {clash.flag}"
        fix = Fix(
            f"Drop {clash.flag}; {finetune.flag} resets the optimizer, schedule, meters and data position"
        )
        effect = "fairseq would stop with a ValueError"
        job.faults.append(
            (Finding("resume-state", "error", message, fixes=(fix,), effect=effect), clash.word)
        )
    starts_afresh = job.options.get("reset_optimizer") and job.options.get("reset_dataloader")
    role: Role = "weights" if starts_afresh else "resume"
    suffix = job.options.text("checkpoint_suffix") or ""
    last = os.path.join(job.save or "", FAIRSEQ_LAST.replace(".pt", suffix + ".pt"))
    if restore:
        _named_restore(job, restore, role, job.path(restore.text.replace(".pt", suffix + ".pt")), last)
    elif job.exists(last) and (job.options.get("save_dir") or not job.options.unread):
        asked = job.options.get("save_dir") or Option("--save-dir", job.command.words[0])
        job.needs.append(job.need(asked, Flag(role), last)._replace(implicit=True))
    elif once:
        job.needs.append(job.need(once, Flag(role, "scratch", holds=FILE_ONLY)))
    elif finetune:
        job.read(finetune, Flag("weights", always_path=True, holds=FILE_ONLY))
    elif usual and is_known(last) and job.exists(job.path(FAIRSEQ_LAST)):
        fix = Fix(f"Write ./{FAIRSEQ_LAST}, since the bare name means the one in --save-dir")
        job.needs.append(job.need(usual, Flag(role, "scratch"), last)._replace(fixes=(fix,)))
    else:
        job.is_first_run = is_known(last) and not job.options.unread
    _frozen_part(job)


def data(job: Job) -> None:
    options = job.options
    if named := job.take("data"):
        job.read(named, FAIRSEQ_DATA)
        return
    # A switch just before the data looks as if it took a value.
    after_flags = (option.word for option in options.given.values() if not option.keys)
    first = job.command.words[1:2]
    word = next((word for word in options.positional if word in first or "/" in word.text), None)
    word = word or next(
        (w for w in [*options.positional, *after_flags] if _is_data_bin(job.path(w.text))), None
    )
    if word:
        job.read(Option("the data argument", word), FAIRSEQ_DATA)


def _named_restore(job: Job, restore: Option, role: Role, path: str, last: str) -> None:
    need = job.need(restore, Flag(role, "scratch", holds=FILE_ONLY), path)
    if "://" in restore.text:
        need = need._replace(remote=restore.text)
    elif need.found.state == "absent" and path == last:
        job.is_first_run = True
        return
    elif need.found.state == "absent" and job.exists(sharded := path.replace(".pt", "-shard0.pt")):
        need = job.need(restore, Flag("file"), sharded)
    job.needs.append(need)


def _frozen_part(job: Job) -> None:
    """The fusion model loads a second model while it is built, from the working folder or the data's."""
    part, wanted = job.take("pretrained_checkpoint"), job.take("pretrained")
    if part and (wanted or "fconv" not in (job.options.text("arch", "a") or "")):
        places = [job.path(part.text), *(os.path.join(need.path, part.text) for need in job.of("data"))]
        path = next((os.path.normpath(place) for place in places if job.exists(place)), places[0])
        job.needs.append(job.need(part, Flag("part" if wanted else "file"), path))


def _enter_run_folder(job: Job) -> None:
    """Hydra 1.0 changes to a folder of the run's own, by default a new one, before any path is opened."""
    sweeps = job.options.get("multirun", "m")
    named = None if sweeps else job.options.text("hydra.run.dir")
    start, job.folder = job.folder, job.path(named) if named else unknown("Hydra's run folder")
    job.save = job.path(job.options.text("save_dir") or job.trainer.default_save or "")
    for name in ("data", "restore_file", "finetune_from_model", "w2v_path"):
        option = job.options.get(name)
        if (
            not option
            or not is_known(option.text)
            or os.path.isabs(option.text)
            or option.text == FAIRSEQ_LAST
        ):
            continue
        meant = os.path.normpath(os.path.join(start, option.text))
        if not is_known(job.folder) and os.path.exists(meant):
            message = f"{option.flag} is relative, and Hydra changes to a new run folder before it is opened"
            fixes = (Fix(f"Give the absolute path: {command(f'{option.flag}={meant}')}"),)
            effect = job.need(option, Flag("file", "scratch" if name == "restore_file" else "stops")).effect
            finding = Finding(
                "missing-file", "warning", message, data={"suggestion": meant}, fixes=fixes, effect=effect
            )
            job.faults.append((finding, option.word))


def _is_data_bin(path: str) -> bool:
    return any(re.fullmatch(DATA_FOLDER_NAMES, name) for name in names_in(path))
