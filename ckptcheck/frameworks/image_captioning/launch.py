"""What its train.py restores and reads."""

from __future__ import annotations

import os

from ckptcheck.config.options import Option
from ckptcheck.jobs.job import Job, names_in
from ckptcheck.jobs.trainer import Flag, Trainer
from ckptcheck.records.findings import Fix
from ckptcheck.records.wording import command, path_word
from ckptcheck.shell.disk import shown

# A checkpoint that is a folder of files, each loaded only if it is there. The first holds the weights.
_FILES = {
    "model.pth": "the weights would be random",
    "infos_{id}.pkl": "the weights would load, but not the epoch or the saved settings",
    "optimizer.pth": "the weights would load, but the optimizer would start afresh",
}
_DEFAULT_FOLDER = "log_{id}"


def _restores(job: Job) -> None:
    run_id = job.options.text("id") or ""
    start, saves = job.take("start_from"), job.take("checkpoint_path")
    job.save = job.save or job.path(_DEFAULT_FOLDER.format(id=run_id))
    folder = job.path(start.text) if start else job.save
    asked = start or saves or job.options.get("id") or Option("--start_from", job.command.words[0])
    weights, *others = [
        job.need(asked, Flag("file"), os.path.join(folder, name.format(id=run_id)))._replace(
            effect=f"it is silently passed over: {effect}"
        )
        for name, effect in _FILES.items()
    ]
    if weights.found.state != "absent":
        job.needs.append(weights._replace(role="resume", implicit=not start))
        details, optimizer = others
        job.needs.append(details._replace(fixes=_renamed(folder, details.path)))
        # Published models often come without their optimizer.
        job.needs.append(optimizer._replace(severity="warning"))
    elif folder == job.save and not any(need.found.state == "present" for need in others):
        job.is_first_run = True
    else:
        whole = job.need(asked, Flag("file"), folder)
        job.needs.append(whole._replace(effect=weights.effect) if whole.found.state == "absent" else weights)


def _renamed(folder: str, path: str) -> tuple[Fix, ...]:
    """Fixes for a file that the folder holds under another run's id."""
    before, _, after = next(name for name in _FILES if "{id}" in name).partition("{id}")
    held = [name for name in names_in(folder) if name.startswith(before) and name.endswith(after)]
    if not held:
        return ()
    name = min(held, key=len)
    copy = command("cp", path_word(shown(os.path.join(folder, name))), path_word(shown(path)))
    return Fix(f"Copy {name} to the new id", copy), Fix(f"Keep the id {name[len(before) : -len(after)]}")


TRAINER = Trainer(
    "the script",
    signs=(
        ("id", "start_from"),
        ("id", "input_json"),
        ("input_json", "start_from"),
        ("input_json", "caption_model"),
    ),
    flags={"input_json": Flag("vocab", always_path=True), "input_label_h5": Flag("data")},
    saves=("checkpoint_path",),
    implicit_restores=_restores,
    is_own_loop=True,
    encoded_data=True,
)
