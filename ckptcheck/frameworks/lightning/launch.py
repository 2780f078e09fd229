"""What Lightning restores and reads."""

from __future__ import annotations

import re

from ckptcheck.jobs.common_flags import READERS
from ckptcheck.jobs.job import Job
from ckptcheck.jobs.trainer import Flag, Trainer

_WEIGHTS_ONLY = ("validate", "test", "predict")


def _restores(job: Job) -> None:
    given = job.take("ckpt_path")
    action = "".join(word.text for word in job.options.positional[:1])
    only_reads = action in _WEIGHTS_ONLY or re.search(READERS, job.program)
    if given:
        job.read(given, Flag("weights" if only_reads else "resume"))


TRAINER = Trainer(
    "Lightning",
    signs=(
        ("ckpt_path", "fit"),
        ("ckpt_path", "trainer.*"),
        ("ckpt_path", "validate"),
        ("ckpt_path", "test"),
    ),
    flags={"ckpt_path": Flag("resume")},
    saves=("dirpath", "default_root_dir", "output_dir"),
    implicit_restores=_restores,
    needs_state=True,
)
