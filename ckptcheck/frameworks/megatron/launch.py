"""What Megatron restores and reads. The order is that of its `checkpointing.load_checkpoint`."""

from __future__ import annotations

import os
import re

from ckptcheck.config.options import Option
from ckptcheck.formats.checkpoints.rank_names import TRACKER
from ckptcheck.jobs.facts import AtWord, FlagWithoutValue
from ckptcheck.jobs.job import Job, RequiredPath, names_in
from ckptcheck.jobs.trainer import Flag, Role, Trainer
from ckptcheck.records.checkpoint import Checkpoint
from ckptcheck.records.facts import Fact
from ckptcheck.records.facts.ranks import OtherSplit
from ckptcheck.records.findings import Fix
from ckptcheck.shell.words import is_known

_SIZES = ("tensor_model_parallel_size", "pipeline_model_parallel_size")
_DATA_FLAGS = ("data_path", "train_data_path", "valid_data_path", "test_data_path")
_WEIGHT = re.compile(r"[\d.]+(e-?\d+)?")
_SAVED_SIZES = ("use_checkpoint_args", "use_mp_args_from_checkpoint_args")


def _inputs(job: Job) -> None:
    for name in _DATA_FLAGS:
        if option := _take_path(job, name):
            _prefixes(job, option)
    load, pretrained = _take_path(job, "load"), _take_path(job, "pretrained_checkpoint")
    job.taken.add("finetune")
    role: Role = "weights" if job.options.get("finetune", "no_load_optim") else "resume"
    if load and (not is_known(load.text) or job.exists(os.path.join(job.path(load.text), TRACKER))):
        job.needs.append(job.need(load, Flag(role)))
    elif pretrained:
        _start(job, pretrained, Flag("weights"))
    elif load and job.options.get("exit_on_missing_checkpoint"):
        _start(job, load, Flag(role))
    elif load and (job.path(load.text) != job.save or job.options.get("finetune") or _has_saves(job.save)):
        _start(job, load, Flag(role, "scratch"))
    else:
        job.is_first_run = not (job.options.unread or job.faults)


def _take_path(job: Job, name: str) -> Option | None:
    option = job.take(name)
    if option is None or not option.is_switch:
        return option
    # The flags for data take any number of values, and so none.
    if name not in _DATA_FLAGS and not option.keys:
        fault = FlagWithoutValue(None, option.flag, job.trainer.name)
        job.faults.append(fault.given(AtWord(option.word), "warning" if job.command.depends_on else None))
    else:
        job.unfound.append(("data" if name in _DATA_FLAGS else "weights", option))
    return None


def _has_saves(folder: str | None) -> bool:
    return any(name.startswith("iter_") for name in names_in(folder))


def _start(job: Job, option: Option, flag: Flag) -> None:
    folder = job.path(option.text)
    tracker = os.path.join(folder, TRACKER)
    if job.exists(tracker) or not os.path.isdir(folder):
        job.needs.append(job.need(option, flag))
        return
    if os.path.isfile(os.path.join(os.path.dirname(folder), TRACKER)):
        fix = Fix(f"Name the folder above it, whose {TRACKER} says which save is loaded")
    else:
        fix = Fix(f"Write the step of the save to load into {TRACKER}")
    job.needs.append(job.need(option, flag, tracker)._replace(fixes=(fix,)))


def _prefixes(job: Job, option: Option) -> None:
    """Each data set is a prefix of two files, and may follow its weight."""
    words = {word.text: word for word in job.command.words}
    for text in option.items if option.keys and option.items else (option.text, *option.following):
        if _WEIGHT.fullmatch(text):
            continue
        one = option._replace(word=words.get(text, option.word))
        if "://" in text:
            job.read(one, Flag("data"))
            continue
        index = job.need(one, Flag("data"), f"{job.path(text)}.idx")
        if text.endswith((".bin", ".idx")) and job.exists(job.path(text)):
            index = index._replace(fixes=(Fix(f"Leave out the {text[-4:]}: the flag takes a prefix"),))
        job.needs.append(index)
        ids = job.need(one, Flag("file"), f"{job.path(text)}.bin")
        if index.found.state == "present" and ids.found.state == "absent":
            job.needs.append(ids)


def _refusal(job: Job, need: RequiredPath, checkpoint: Checkpoint) -> Fact | None:
    """Only a distributed save can be cut up anew as it loads."""
    if checkpoint.format != "megatron" or job.options.get(*_SAVED_SIZES):
        return None
    changes = {}
    for name in _SIZES:
        stated = job.options.get(name)
        if stated is None and job.options.unread:
            continue
        was, now = checkpoint.settings.get(name), stated.value if stated else 1
        if type(was) is type(now) is int and was != now:
            changes[f"--{name.replace('_', '-')}"] = (was, now)
    if not changes:
        return None
    return OtherSplit(
        checkpoint.path,
        changes,
        "Megatron would stop: each rank reads its own file, and asserts the saved sizes",
        "convert it with Megatron's tools/checkpoint/convert.py",
    )


TRAINER = Trainer(
    "Megatron",
    signs=(
        ("--tensor-model-parallel-size",),
        ("--pipeline-model-parallel-size",),
        ("--micro-batch-size", "--seq-length", "--train-iters"),
        ("--tokenizer-type", "--data-path", "--seq-length"),
    ),
    saves=("save",),
    implicit_restores=_inputs,
    needs_state=True,
    weights_alone=", with --finetune and a new --save",
    end_flags=("train_iters",),
    refusal=_refusal,
)
