"""What LLaMA-Factory restores and reads."""

from __future__ import annotations

import os
from dataclasses import replace

from ckptcheck.frameworks.huggingface.launch import (
    HF_TRAINER,
    HUB_FLAGS,
    ignore_resume,
    listed,
    trainer_restores,
)
from ckptcheck.frameworks.llama_factory.data_sets import add_data_sets
from ckptcheck.frameworks.peft.launch import LoraChoice
from ckptcheck.jobs.facts import AtWord, SaveFolderRefused
from ckptcheck.jobs.job import Job, latest_step
from ckptcheck.jobs.trainer import Flag, each
from ckptcheck.shell.disk import shown

_FINAL_WEIGHTS = (
    *("model.safetensors", "model.safetensors.index.json", "adapter_model.safetensors"),
    *("pytorch_model.bin", "pytorch_model.bin.index.json", "adapter_model.bin"),
)


def _restores(job: Job) -> None:
    options = job.options
    if options.text("stage") in ("rm", "ppo") and options.text("finetuning_type") in ("full", "freeze"):
        if asked := job.take("resume_from_checkpoint"):
            why = f"LLaMA-Factory resumes the stage {options.text('stage')} only with an adapter"
            ignore_resume(job, asked, why, "Name the checkpoint as the model, with a new output_dir")
        job.is_first_run = not asked
    else:
        trainer_restores(job, resumes_unasked=bool(options.get("do_train")), is_stock=True)
        _check_output_folder(job)
    job.resizes = bool(options.get("resize_vocab", "add_tokens", "add_special_tokens"))
    add_data_sets(job)


def _check_output_folder(job: Job) -> None:
    options, given = job.options, job.options.get("output_dir")
    looks_there = options.get("do_train") and not options.get(
        "overwrite_output_dir", "resume_from_checkpoint"
    )
    if not (looks_there and given and job.save and job.states_everything) or latest_step(job.save):
        return
    if any(job.disk.find(os.path.join(job.save, name)).state == "present" for name in _FINAL_WEIGHTS):
        advice = f"Give this run a folder of its own, such as {job.unused_save_folder}"
        why = "holds a finished model, and no checkpoint-N to resume"
        refusal = SaveFolderRefused(shown(job.save), job.trainer.name, why, advice)
        job.faults.append(refusal.given(AtWord(given.word), "warning" if job.command.depends_on else None))


def _tuning(job: Job) -> LoraChoice | None:
    options = job.options
    method = options.text("finetuning_type") or "lora"
    if method != "lora":
        return LoraChoice(is_adapter=False) if method in ("full", "freeze") else None
    given = options.get("lora_target")
    targets = [name.strip() for text in listed(given) for name in text.split(",")]
    # An adapter that it goes on training brings its own modules.
    if targets == ["all"] or (options.get("adapter_name_or_path") and not options.get("create_new_adapter")):
        return LoraChoice(is_adapter=True)
    return LoraChoice(True, targets, given)


TRAINER = replace(
    HF_TRAINER,
    name="LLaMA-Factory",
    programs=r"llamafactory-cli|lmf|llamafactory\.\w+",
    signs=(("model_name_or_path", "finetuning_type"), ("model_name_or_path", "template")),
    flags={
        **HUB_FLAGS,
        "adapter_name_or_path": Flag("adapter", hub=True, joined_by=",", always_path=True),
        **each("ref_model reward_model", Flag("file", hub=True, always_path=True)),
    },
    saves=("output_dir", "export_dir"),
    implicit_restores=_restores,
    tuning=_tuning,
    reward_head=("v_head.summary.weight", "value_head.safetensors"),
)
