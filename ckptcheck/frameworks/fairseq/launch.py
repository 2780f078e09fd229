"""Which file fairseq restores. The order is that of its `checkpoint_utils.load_checkpoint`."""

from __future__ import annotations

import os
import re

from ckptcheck.config.options import Option
from ckptcheck.conventions.general import Conventions
from ckptcheck.frameworks.fairseq.conventions import FairseqConventions
from ckptcheck.frameworks.fairseq.data_bin import check_data_bins
from ckptcheck.jobs.common_flags import DATA_FOLDER_NAMES
from ckptcheck.jobs.facts import AtWord, ClashingFlags, LoaderRefuses, RelativeToRunFolder
from ckptcheck.jobs.job import Job, RequiredPath, names_in
from ckptcheck.jobs.trainer import FILE_ONLY, Flag, Role, Trainer, each
from ckptcheck.records.checkpoint import Checkpoint
from ckptcheck.records.facts import Fact
from ckptcheck.records.findings import Fix
from ckptcheck.records.settings import setting
from ckptcheck.records.source import Source
from ckptcheck.shell.words import is_known, unknown

_LAST = "checkpoint_last.pt"
_RESETS = ("reset_optimizer", "reset_lr_scheduler", "reset_meters", "reset_dataloader")
# The settings that say how long a sentence may be, with their defaults, and flags that may lift it.
_LENGTHS = {
    **dict.fromkeys(("max_source_positions", "max_target_positions"), 1024),
    **dict.fromkeys(("skip_invalid_size_inputs_valid_test", "source_lang", "target_lang")),
}
_LIFTS_LIMITS = ("truncate_source", "disable_validation", "valid_subset", "user_dir")
_DATA = Flag("data", joined_by=":,", always_path=True)
_HYDRA = r"fairseq-hydra-train|(fairseq_cli\.)?hydra_train"


def _training(job: Job) -> None:
    if re.fullmatch(_HYDRA, job.program):
        _enter_run_folder(job)
    if re.fullmatch(job.trainer.programs, job.program) and job.states_everything:
        job.assumed |= {"fp16": False, "criterion": "cross_entropy"}
    _data(job)
    restore, finetune, once = (
        job.take(name) for name in ("restore_file", "finetune_from_model", "continue_once")
    )
    usual, restore = (restore, None) if restore and restore.text == _LAST else (None, restore)
    resets = [option for name in _RESETS if (option := job.options.get(name))]
    if finetune and (clash := restore or next(iter(resets), None)):
        advice = (
            f"Drop {clash.flag}; {finetune.flag} resets the optimizer, schedule, meters and data position"
        )
        effect = "fairseq would stop with a ValueError"
        job.faults.append(
            ClashingFlags(None, finetune.flag, clash.flag, effect, advice).given(AtWord(clash.word))
        )
    starts_afresh = job.options.get("reset_optimizer") and job.options.get("reset_dataloader")
    role: Role = "weights" if starts_afresh else "resume"
    suffix = job.options.text("checkpoint_suffix") or ""
    last = os.path.join(job.save or "", _LAST.replace(".pt", suffix + ".pt"))
    if restore:
        _named_restore(job, restore, role, job.path(restore.text.replace(".pt", suffix + ".pt")), last)
    elif job.exists(last) and (job.options.get("save_dir") or not job.options.unread):
        asked = job.options.get("save_dir") or Option("--save-dir", job.command.words[0])
        job.needs.append(job.need(asked, Flag(role), last)._replace(implicit=True))
    elif once:
        job.needs.append(job.need(once, Flag(role, "scratch", holds=FILE_ONLY)))
    elif finetune:
        job.read(finetune, Flag("weights", always_path=True, holds=FILE_ONLY))
    elif usual and is_known(last) and job.exists(job.path(_LAST)):
        fix = Fix(f"Write ./{_LAST}, since the bare name means the one in --save-dir")
        job.needs.append(job.need(usual, Flag(role, "scratch"), last)._replace(fixes=(fix,)))
    else:
        job.is_first_run = is_known(last) and not job.options.unread
    _frozen_part(job)
    if re.fullmatch(job.trainer.programs, job.program):
        check_data_bins(job)


def _refusal(job: Job, need: RequiredPath, checkpoint: Checkpoint) -> Fact | None:
    """Its loader upgrades every file first, which takes one of these entries. A fork's may not."""
    is_own = "optimizer_history" in checkpoint.saved or "best_loss" in checkpoint.saved
    if is_own or not re.fullmatch(job.trainer.programs, job.program):
        return None
    advice = "Name a checkpoint that fairseq saved, or put these weights in place of the 'model' of one"
    return LoaderRefuses(
        checkpoint.path, "fairseq", "was not saved by fairseq: it has no optimizer_history", advice
    )


def _data(job: Job) -> None:
    options = job.options
    if named := job.take("data"):
        job.read(named, _DATA)
        return
    # A switch just before the data looks as if it took a value.
    after_flags = (option.word for option in options.given.values() if not option.keys)
    first = job.command.words[1:2]
    word = next((word for word in options.positional if word in first or "/" in word.text), None)
    word = word or next(
        (w for w in [*options.positional, *after_flags] if _is_data_bin(job.path(w.text))), None
    )
    if word:
        job.read(Option("the data argument", word), _DATA)


def _named_restore(job: Job, restore: Option, role: Role, path: str, last: str) -> None:
    need = job.need(restore, Flag(role, "scratch", holds=FILE_ONLY), path)
    if "://" in restore.text:
        need = need._replace(remote=restore.text)
    elif need.found.state == "absent" and path == last:
        job.is_first_run = True
        return
    elif need.found.state == "absent":
        ends = ("-shard0.pt", "-model_part-0.pt", "-model_part-0-shard0.pt")
        if part := next(filter(job.exists, (path.replace(".pt", end) for end in ends)), None):
            need = job.need(restore, Flag("file"), part)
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
        if not option or not is_known(option.text) or os.path.isabs(option.text) or option.text == _LAST:
            continue
        meant = os.path.normpath(os.path.join(start, option.text))
        if not is_known(job.folder) and os.path.exists(meant):
            effect = job.need(option, Flag("file", "scratch" if name == "restore_file" else "stops")).effect
            fault = RelativeToRunFolder(None, option.flag, meant, effect, severity="warning")
            job.faults.append(fault.given(AtWord(option.word)))


def _is_data_bin(path: str) -> bool:
    return any(re.fullmatch(DATA_FOLDER_NAMES, name) for name in names_in(path))


def _new_model(job: Job) -> Conventions | None:
    """None where the task may cut its text, or is not known."""
    options = job.options
    task = options.text("task", "task._name") or "translation"
    if task != "translation" or options.unread or options.get(*_LIFTS_LIMITS) or job.of("config"):
        return None
    lengths = {}
    for name, default in _LENGTHS.items():
        is_given = options.get(name) is not None or default is None
        lengths[name] = setting(job.settings, name) if is_given else default
    return FairseqConventions(Checkpoint(Source(job.folder), "", {}, settings=lengths))


TRAINER = Trainer(
    "fairseq",
    rf"fairseq-train|fairseq_cli\.train|{_HYDRA}",
    (
        *(("--restore-file",), ("--finetune-from-model",), ("--continue-once",), ("--reset-dataloader",)),
        *(
            (arch, flag)
            for arch in ("--arch", "-a")
            for flag in ("--max-tokens", "--update-freq", "--user-dir")
        ),
    ),
    each(
        "w2v_path load_pretrained_encoder_from load_pretrained_decoder_from pretrained_xlm_checkpoint",
        Flag("file"),
    ),
    ("save_dir",),
    "checkpoints",
    r"checkpoint(\d+|_\d+_\d+|_best|_last|\.best_.+)SUFFIX(-(shard|model_part-|rank-)\d+)*\.pt",
    ("checkpoint_best.pt", _LAST),
    _training,
    encoded_data=True,
    short_flags={"a": "arch", "s": "source_lang", "t": "target_lang"},
    weights_alone=", with --finetune-from-model and a new --save-dir",
    starting_points=("finetune_from_model", "continue_once"),
    model_flags=("arch|a", "pretrained"),
    part_switches=("pretrained",),
    end_flags=("max_epoch", "max_update"),
    progress_records=("optimizer_history",),
    new_model=_new_model,
    refusal=_refusal,
)
READER = Trainer(
    "fairseq",
    r"fairseq[-_](cli\.)?(generate|interactive|validate|eval[-_]lm)",
    tuple(("--path", flag) for flag in ("--gen-subset", "--model-overrides", "--user-dir", "--remove-bpe")),
    {"path": Flag("part", joined_by=":", always_path=True)},
    implicit_restores=_data,
    refusal=_refusal,
    encoded_data=True,
)
