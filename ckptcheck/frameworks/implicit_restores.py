"""What each kind of program restores beyond the paths that its flags name outright."""

from __future__ import annotations

import os
import re
from collections.abc import Callable

from ckptcheck.config.options import Option
from ckptcheck.frameworks import fairseq_restores as fairseq_habits
from ckptcheck.frameworks import restore_flags as table
from ckptcheck.frameworks.job import Job, names_in
from ckptcheck.frameworks.restore_flags import Flag, Role
from ckptcheck.records.findings import Fix
from ckptcheck.records.wording import command, path_word
from ckptcheck.shell.disk import shown
from ckptcheck.shell.words import is_known

_MAX_SHARDS = 2000


def latest_step(folder: str | None, pattern: str = table.STEP_FOLDER) -> str | None:
    steps = {int(match[1]): match[0] for name in names_in(folder) if (match := re.fullmatch(pattern, name))}
    return os.path.join(folder, steps[max(steps)]) if folder and steps else None


def _trainer(job: Job, resumes_unasked: bool = False) -> None:
    if table.LOADS_MODEL in job.source_text:
        job.resizes = table.RESIZES_EMBEDDING in job.source_text
    asked = job.take("resume_from_checkpoint")
    resumes_unasked = resumes_unasked or table.FINDS_LAST_CHECKPOINT in job.source_text
    resumes_unasked = resumes_unasked and not job.options.get("overwrite_output_dir")
    if asked and not asked.is_switch and asked.text.lower() not in table.KEYWORDS:
        inside = os.path.join(job.save or "", asked.text)
        # The diffusers examples take the name of a folder in the output folder.
        by_name = "/" not in asked.text and "basename" in job.source_text and job.exists(inside)
        need = job.need(asked, Flag("resume", holds=table.WEIGHTS), inside if by_name else None)
        job.needs.append(need._replace(remote=asked.text) if "://" in asked.text else need)
    elif asked and not asked.is_switch and _passes_on(job, asked.text):
        need = job.need(asked, Flag("resume"))
        effect = f"the Trainer takes {asked.text} for the name of a folder, and would stop"
        latest = latest_step(job.save)
        fix = f"Name the folder: {os.path.relpath(latest, job.folder)}" if latest else f"Drop {asked.flag}"
        job.needs.append(need._replace(effect=effect, fixes=(Fix(fix),)))
    elif asked or job.options.get("auto_resume_from_checkpoints") or resumes_unasked:
        latest, where = latest_step(job.save), asked or job.options.get(*job.trainer.saves)
        if latest and where and job.disk.find(latest).state == "present":
            need = job.need(where, Flag("resume", holds=table.WEIGHTS), latest)._replace(implicit=not asked)
            fixes = (Fix(f"Move {shown(latest)} out of the folder; its save was cut short"),)
            job.needs.append(need._replace(fixes=fixes) if need.found.state == "empty" else need)
        else:
            job.is_first_run = is_known(job.save or "")
    else:
        job.is_first_run = job.save is not None and not job.options.unread


def _llama_factory(job: Job) -> None:
    _trainer(job, resumes_unasked=bool(job.options.get("do_train")))
    job.resizes = bool(job.options.get("resize_vocab", "add_tokens", "add_special_tokens"))
    data = job.take("dataset_dir")
    if data and not data.text.startswith(table.LLAMA_FACTORY_REMOTE):
        job.read(data, Flag("file", "may"))


def _axolotl(job: Job) -> None:
    _trainer(job)
    job.resizes = True


def _passes_on(job: Job, keyword: str) -> bool:
    """Whether the program hands the flag to the Trainer without looking for this keyword itself."""
    text = job.source_text
    handed_on = (
        re.search(r"\.train\(\s*(resume_from_checkpoint\s*=\s*)?[\w.]+", text) and "TrainingArguments" in text
    )
    return bool(handed_on) and not re.search(rf"(?i)[\"']{keyword}[\"']|str2bool|strtobool", text)


def _lightning(job: Job) -> None:
    given = job.take("ckpt_path")
    action = "".join(word.text for word in job.options.positional[:1])
    only_reads = action in table.LIGHTNING_WEIGHTS_ONLY or re.search(table.READERS, job.program)
    if given:
        job.read(given, Flag("weights" if only_reads else "resume"))


def _torchtune(job: Job) -> None:
    folder, resumes = job.take("checkpointer.checkpoint_dir"), job.take("resume_from_checkpoint")
    recipe = job.take("checkpointer.recipe_checkpoint")
    if not folder:
        return
    home = job.need(folder, Flag("file"))
    if home.found.state != "present" and not (resumes and job.save):
        job.needs.append(home)
        return
    homes = [home.path]
    if resumes and job.save:
        # Where a resumed run reads its files has changed from one release to the next.
        latest = [path for name in table.TORCHTUNE_FOLDERS if (path := latest_step(job.save, name))]
        homes += [*latest, job.save, os.path.join(job.save, "recipe_state")]

    def need(option: Option, name: str, role: Role, folders: list[str]) -> None:
        places = [os.path.normpath(os.path.join(place, name)) for place in folders]
        job.needs.append(job.need(option, Flag(role), next(filter(job.exists, places), places[0])))

    if files := job.options.get("checkpointer.checkpoint_files", "checkpoint_files.filename_format"):
        names = _torchtune_files(job, files)
        for name in names:
            need(files, name, "file" if names[1:] else "weights", homes)
    if resumes:
        need(
            recipe or resumes,
            recipe.text if recipe else table.TORCHTUNE_STATE,
            "file",
            [*homes[1:], home.path],
        )


def _torchtune_files(job: Job, files: Option) -> list[str]:
    most = job.options.text("checkpoint_files.max_filename") or ""
    if files.text.count("{}") == 2 and most.isascii() and most.isdigit() and len(most) < 9:
        start, middle, end = files.text.split("{}")
        return [
            f"{start}{n:0{len(most)}d}{middle}{most}{end}" for n in range(1, min(int(most), _MAX_SHARDS) + 1)
        ]
    return [name.strip(" '\"") for name in files.text.strip("[]").split(",")]


def _run_folder(job: Job) -> None:
    run_id = job.options.text("id") or ""
    start, saves = job.take("start_from"), job.take("checkpoint_path")
    job.save = job.save or job.path(table.RUN_FOLDER_DEFAULT.format(id=run_id))
    folder = job.path(start.text) if start else job.save
    asked = start or saves or job.options.get("id") or Option("--start_from", job.command.words[0])
    weights, *others = [
        job.need(asked, Flag("file"), os.path.join(folder, name.format(id=run_id)))._replace(
            effect=f"it is passed over without a word: {effect}"
        )
        for name, effect in table.RUN_FOLDER_FILES.items()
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
    before, _, after = next(name for name in table.RUN_FOLDER_FILES if "{id}" in name).partition("{id}")
    held = [name for name in names_in(folder) if name.startswith(before) and name.endswith(after)]
    if not held:
        return ()
    name = min(held, key=len)
    copy = command("cp", path_word(shown(os.path.join(folder, name))), path_word(shown(path)))
    return Fix(f"Copy {name} to the new id", copy), Fix(f"Keep the id {name[len(before) : -len(after)]}")


HABITS: dict[str, Callable[[Job], None]] = {
    "fairseq": fairseq_habits.training,
    "fairseq-data": fairseq_habits.data,
    "trainer": _trainer,
    "llama-factory": _llama_factory,
    "axolotl": _axolotl,
    "lightning": _lightning,
    "torchtune": _torchtune,
    "run-folder": _run_folder,
}
