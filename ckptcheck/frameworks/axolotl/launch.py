"""What axolotl restores and reads."""

from __future__ import annotations

from dataclasses import replace

from ckptcheck.frameworks.huggingface.launch import HF_TRAINER, HUB_MODEL, listed, trainer_restores
from ckptcheck.frameworks.peft.launch import LoraChoice
from ckptcheck.jobs.data_sets import add_data_set, listed_sets
from ckptcheck.jobs.job import Job
from ckptcheck.jobs.trainer import Flag


def _restores(job: Job) -> None:
    trainer_restores(job)
    job.resizes = True
    for name in ("datasets", "test_datasets", "pretraining_dataset"):
        for keys, entry in listed_sets(job, name):
            add_data_set(job, keys, entry, "path")


def _tuning(job: Job) -> LoraChoice | None:
    options = job.options
    method = options.text("adapter")
    if method not in ("lora", "qlora"):
        return None if method else LoraChoice(is_adapter=False)
    # With these, the listed modules are not all that is adapted.
    if options.get("lora_target_linear", "lora_target_parameters", "lora_model_dir"):
        return LoraChoice(is_adapter=True)
    given = options.get("lora_target_modules")
    targets = listed(given)
    return LoraChoice(True, targets[0] if given and targets and not given.items else targets, given)


TRAINER = replace(
    HF_TRAINER,
    name="axolotl",
    programs=r"axolotl(\.cli\.\w+)?",
    signs=(("base_model", "datasets"), ("base_model", "sequence_len")),
    flags={
        "base_model": HUB_MODEL,
        "base_model_config": Flag("file", hub=True, always_path=True),
        "tokenizer_config": Flag("vocab", hub=True, always_path=True),
        "lora_model_dir": Flag("adapter", hub=True, always_path=True),
    },
    default_save="model-out",
    implicit_restores=_restores,
    tuning=_tuning,
)
