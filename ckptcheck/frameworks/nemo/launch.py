"""What NeMo's example scripts start from."""

from __future__ import annotations

from ckptcheck.jobs.job import Job
from ckptcheck.jobs.trainer import Flag, Trainer

_STARTS = ("init_from_nemo_model", "init_from_ptl_ckpt")


def _restores(job: Job) -> None:
    # The fine-tuning script builds the archive's own model, and then gives it a new decoder if need be.
    builds_own = any(job.options.every("update_tokenizer"))
    for name in _STARTS:
        if start := job.take(name):
            job.read(start, Flag("file" if builds_own else "weights", always_path=True))
    tokenizer = job.take("tokenizer.dir")
    if tokenizer and (not builds_own or job.options.get("update_tokenizer")):
        job.read(tokenizer, Flag("file" if builds_own else "vocab", always_path=True))


TRAINER = Trainer(
    "NeMo",
    signs=tuple((name,) for name in _STARTS),
    saves=("exp_manager.exp_dir",),
    implicit_restores=_restores,
)
