"""What LLaMA-Factory restores and reads."""

from __future__ import annotations

from dataclasses import replace

from ckptcheck.frameworks.huggingface.launch import HF_TRAINER, HUB_FLAGS, trainer_restores
from ckptcheck.frameworks.llama_factory.data_sets import add_data_sets
from ckptcheck.jobs.job import Job
from ckptcheck.jobs.trainer import Flag, each


def _restores(job: Job) -> None:
    trainer_restores(job, resumes_unasked=bool(job.options.get("do_train")))
    job.resizes = bool(job.options.get("resize_vocab", "add_tokens", "add_special_tokens"))
    add_data_sets(job)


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
)
