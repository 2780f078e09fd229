"""What torchtune restores and reads."""

from __future__ import annotations

import os

from ckptcheck.config.options import Option
from ckptcheck.files.paths import is_within
from ckptcheck.jobs.data_sets import add_data_set, listed_sets
from ckptcheck.jobs.facts import AtWord, SaveFolderRefused
from ckptcheck.jobs.job import Job, latest_step
from ckptcheck.jobs.trainer import Flag, Role, Trainer
from ckptcheck.shell.disk import shown
from ckptcheck.shell.words import is_known

_STATE = "recipe_state.pt"
_FOLDERS = (r"epoch_(\d+)", r"step_(\d+)")

_MAX_SHARDS = 2000


def _data_sets(job: Job) -> None:
    for name in ("dataset", "dataset_val"):
        for keys, entry in listed_sets(job, name):
            add_data_set(job, keys, entry, "source")
            if "source" not in entry and isinstance(builder := entry.get("_component_"), str):
                job.unfound.append(("data", job.config_option((*keys, "_component_"), builder)))


def _restores(job: Job) -> None:
    _data_sets(job)
    folder, resumes = job.take("checkpointer.checkpoint_dir"), job.take("resume_from_checkpoint")
    recipe = job.take("checkpointer.recipe_checkpoint")
    files = job.take("checkpointer.checkpoint_files") or job.take("checkpoint_files.filename_format")
    adapter = job.take("checkpointer.adapter_checkpoint")
    if not folder:
        return
    home = job.need(folder, Flag("file"))
    if home.found.state != "present" and not (resumes and job.save):
        job.needs.append(home)
        return
    _check_output_folder(job, home.path)
    homes = [home.path]
    if resumes and job.save:
        # Where a resumed run reads its files has changed from one release to the next.
        latest = [path for name in _FOLDERS if (path := latest_step(job.save, name))]
        homes += [*latest, job.save, os.path.join(job.save, "recipe_state")]

    def need(option: Option, name: str, role: Role, folders: list[str]) -> None:
        places = [os.path.normpath(os.path.join(place, name)) for place in folders]
        job.needs.append(job.need(option, Flag(role), next(filter(job.exists, places), places[0])))

    if adapter and resumes:
        need(adapter, adapter.text, "file", [*homes[1:], home.path])
    if files:
        names = _shard_names(job, files)
        # A full fine-tuning goes on from the weights that it saved, and an adapter from its base.
        places = homes if adapter or _trains_adapter(job) else [*homes[1:], home.path]
        for name in names:
            need(files, name, "file" if names[1:] else "weights", places)
    if resumes:
        need(
            recipe or resumes,
            recipe.text if recipe else _STATE,
            "file",
            [*homes[1:], home.path],
        )


def _trains_adapter(job: Job) -> bool:
    names = [job.options.text("model._component_") or "", *(word.text for word in job.options.positional)]
    return any("lora" in name or "dora" in name for name in names)


def _check_output_folder(job: Job, home: str) -> None:
    """Early releases saved beside the weights."""
    given = job.options.get(*job.trainer.saves)
    if given and job.save and is_known(job.save) and is_within(job.save, home):
        why = f"lies in the checkpoint_dir, {shown(home)}"
        advice = "Save to a folder outside it"
        refusal = SaveFolderRefused(shown(job.save), "a recent torchtune", why, advice, severity="warning")
        job.faults.append(refusal.given(AtWord(given.word)))


def _shard_names(job: Job, files: Option) -> list[str]:
    most = job.options.text("checkpoint_files.max_filename") or ""
    if files.text.count("{}") == 2 and most.isascii() and most.isdigit() and len(most) < 9:
        start, middle, end = files.text.split("{}")
        return [
            f"{start}{n:0{len(most)}d}{middle}{most}{end}" for n in range(1, min(int(most), _MAX_SHARDS) + 1)
        ]
    return [name.strip(" '\"") for name in files.text.strip("[]").split(",")]


TRAINER = Trainer(
    "torchtune",
    "tune",
    (("checkpointer.checkpoint_dir",),),
    {
        "tokenizer.path": Flag("vocab", always_path=True),
        "tokenizer.merges_file": Flag("file", always_path=True),
    },
    ("checkpointer.output_dir", "output_dir"),
    implicit_restores=_restores,
    model_from="folder",
    package="torchtune",
)
