"""What axolotl restores and reads."""

from __future__ import annotations

from dataclasses import replace

from ckptcheck.frameworks.huggingface.launch import HF_TRAINER, HUB_MODEL, trainer_restores
from ckptcheck.jobs.data_sets import add_data_set, listed_sets
from ckptcheck.jobs.job import Job
from ckptcheck.jobs.trainer import Flag


def _restores(job: Job) -> None:
    trainer_restores(job)
    job.resizes = True
    for name in ("datasets", "test_datasets", "pretraining_dataset"):
        for keys, entry in listed_sets(job, name):
            add_data_set(job, keys, entry, "path")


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
    implicit_restores=_restores,
)
