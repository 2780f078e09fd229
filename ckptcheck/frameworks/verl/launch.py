"""Which save verl's PPO trainer resumes, and with how many ranks."""

from __future__ import annotations

import os

from ckptcheck.formats.checkpoints.rank_names import TRACKER
from ckptcheck.jobs.job import Job, RequiredPath
from ckptcheck.jobs.trainer import Flag, Role, Trainer
from ckptcheck.records.checkpoint import Checkpoint
from ckptcheck.records.facts import Fact
from ckptcheck.records.facts.ranks import OtherSplit

# Their product is the number of ranks. The values are verl's defaults.
_RANKS = {"trainer.nnodes": 1, "trainer.n_gpus_per_node": 8}
_SAVE = "trainer.default_local_dir"


def _restores(job: Job) -> None:
    mode, path = job.take("trainer.resume_mode"), job.take("trainer.resume_from_path")
    contents = job.options.text("actor.checkpoint.load_contents") or "optimizer"
    role: Role = "resume" if "optimizer" in contents else "file"
    folder = job.options.get(_SAVE)
    if mode and mode.text == "resume_path" and path:
        job.read(path, Flag(role, always_path=True))
    elif folder and (mode is None or mode.text == "auto"):
        if job.exists(os.path.join(job.path(folder.text), TRACKER)):
            job.needs.append(job.need(folder, Flag(role)))
        else:
            job.is_first_run = True


def _refusal(job: Job, need: RequiredPath, checkpoint: Checkpoint) -> Fact | None:
    if checkpoint.format != "rank-files" or need.role != "resume":
        return None
    ranks = 1
    for name, default in _RANKS.items():
        stated = job.options.get(name)
        if stated is None and (job.options.unread or job.options.get("config_name")):
            return None
        number = stated.value if stated else default
        if type(number) is not int:
            return None
        ranks *= number
    if ranks == len(checkpoint.files):
        return None
    return OtherSplit(
        checkpoint.path,
        {" x ".join(_RANKS): (len(checkpoint.files), ranks)},
        f"verl would look for model_world_size_{ranks}_rank_0.pt, and stop",
        "merge it with python -m verl.model_merger, and start a new run from the result",
    )


TRAINER = Trainer(
    "verl",
    signs=(("actor_rollout_ref.*",),),
    flags={"actor_rollout_ref.model.path": Flag("weights", hub=True, always_path=True)},
    saves=(_SAVE,),
    implicit_restores=_restores,
    model_from="folder",
    needs_state=True,
    refusal=_refusal,
)
