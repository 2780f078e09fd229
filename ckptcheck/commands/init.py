"""Look through a project and write a first config for `check`."""

from __future__ import annotations

import json
import os
import re
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from ckptcheck.commands.answer import answer
from ckptcheck.commands.gate.config import CONFIG_NAME, VERSION, holds_config
from ckptcheck.commands.launch import plan_launch
from ckptcheck.commands.launch.plan import LaunchPlan
from ckptcheck.files.output import resolve_output
from ckptcheck.files.staging import write_text
from ckptcheck.jobs.common_flags import ANY_PROGRAM, CHECKPOINT_NAMES, DATA_FOLDER_NAMES
from ckptcheck.records.errors import CannotCheck, Fault
from ckptcheck.records.findings import Table
from ckptcheck.records.log import Log
from ckptcheck.records.wording import count
from ckptcheck.reports.report import Report
from ckptcheck.shell.programs import SCRIPT_SUFFIXES
from ckptcheck.shell.words import is_known

MAX_FOLDERS = 5000
MAX_SCRIPTS = 500
MAX_CHECKPOINTS = 20
_MAX_CONFIG_BYTES = 1 << 16
_PASSED_OVER = ("node_modules", "site-packages", "__pycache__", "wandb")

_START = f"""# What `ckptcheck check` runs. Paths are relative to this file.
version = {VERSION}
"""
_DIFF_EXAMPLE = """
# To compare a checkpoint with a model spec, a config or a data folder:
# [[diff]]
# checkpoint = "checkpoints/best.pt"
# target = "model.yaml"
"""


# Each folder with the paths of its files.
_Folders = Sequence[tuple[str, list[str]]]


class _FirstEntry(NamedTuple):
    command: str
    key: str
    path: str

    def text(self) -> str:
        value = [self.path] if self.key == "paths" else self.path
        return f"\n[[{self.command}]]\n{self.key} = {json.dumps(value, ensure_ascii=False)}\n"


def init(force: bool = False) -> Report:
    return answer(lambda log: _write(force, log))


def _write(force: bool, log: Log) -> None:
    if not force and (present := holds_config(Path())):
        raise CannotCheck(f"{present} already holds a config; pass --force to write {CONFIG_NAME} anyway")
    output = resolve_output(CONFIG_NAME, force=force).through_link()
    folders = list(islice(_folders(), MAX_FOLDERS + 1))
    plans = _training_plans(folders, log)
    waiting = [path for path, plan in plans.items() if not _is_ready(plan)]
    entries = _entries(folders, plans, log)
    if not entries and not waiting:
        raise CannotCheck("no training script, encoded data or checkpoint was found below this folder")
    for path in waiting:
        log.skip(
            "file",
            path,
            "its paths come from its arguments or environment; its entry is commented out",
            matters=False,
        )
    write_text(output, _config_text(entries, waiting))
    rows = tuple((entry.command, entry.path) for entry in entries)
    log.tables.append(Table(f"wrote {CONFIG_NAME}", (), rows))
    log.check(f"{count(len(folders), 'folder')} for things to list; run ckptcheck check to check them")


def _training_plans(folders: _Folders, log: Log) -> dict[str, LaunchPlan]:
    scripts = [path for _, files in folders for path in files if _may_launch(path)]
    if len(folders) > MAX_FOLDERS or len(scripts) > MAX_SCRIPTS:
        log.skip(
            "file",
            "the rest of the project",
            f"the limits are {MAX_FOLDERS} folders and {MAX_SCRIPTS} scripts",
            matters=False,
        )
    return {path: plan for path in scripts[:MAX_SCRIPTS] if (plan := _training_plan(path))}


def _entries(folders: _Folders, plans: Mapping[str, LaunchPlan], log: Log) -> list[_FirstEntry]:
    """A script or a checkpoint that some script uses is checked through that one."""
    used = {need.found.path for plan in plans.values() for job in plan.jobs for need in job.needs}
    scripts = [path for path, plan in plans.items() if _is_ready(plan) and os.path.abspath(path) not in used]
    data = [folder for folder, files in folders if any(_named(path, DATA_FOLDER_NAMES) for path in files)]
    checkpoints = [path for path in _checkpoints(folders) if os.path.abspath(path) not in used]
    if len(checkpoints) > MAX_CHECKPOINTS:
        log.skip(
            "file",
            count(len(checkpoints) - MAX_CHECKPOINTS, "further checkpoint"),
            "add those that matter",
            matters=False,
        )
    return [
        *(_FirstEntry("launch", "script", path) for path in scripts),
        *(_FirstEntry("vocab", "paths", path) for path in data),
        *(_FirstEntry("inspect", "checkpoint", path) for path in checkpoints[:MAX_CHECKPOINTS]),
    ]


def _config_text(entries: Sequence[_FirstEntry], waiting: Sequence[str]) -> str:
    parts = [_START, *(entry.text() for entry in entries)]
    for script in waiting:
        unfinished = _FirstEntry("launch", "script", script).text() + "args = []\n"
        parts.append(textwrap.indent(unfinished, "# "))
    return "".join([*parts, _DIFF_EXAMPLE])


def _folders() -> Iterator[tuple[str, list[str]]]:
    for folder, inner, names in os.walk(os.curdir):
        if "pyvenv.cfg" in names or "conda-meta" in inner:
            inner.clear()
            continue
        inner[:] = sorted(name for name in inner if not name.startswith(".") and name not in _PASSED_OVER)
        # TOML cannot hold a name that is not valid Unicode.
        paths = (Path(folder, name).as_posix() for name in sorted(names) if not name.startswith("."))
        yield Path(folder).as_posix(), [path for path in paths if path.isprintable()]


def _named(path: str, pattern: str) -> bool:
    return re.fullmatch(pattern, os.path.basename(path)) is not None


def _may_launch(path: str) -> bool:
    is_config = path.endswith((".yaml", ".yml")) and os.path.isfile(path)
    return path.endswith(SCRIPT_SUFFIXES) or (is_config and os.path.getsize(path) <= _MAX_CONFIG_BYTES)


def _training_plan(path: str) -> LaunchPlan | None:
    try:
        plan = plan_launch(path, (), None)
    except (CannotCheck, Fault, OSError):
        return None
    is_script = path.endswith(SCRIPT_SUFFIXES)
    # A config of no known trainer is too often one part of a larger one.
    trains = (
        job.trainer is not ANY_PROGRAM or (is_script and job.of("weights", "resume")) for job in plan.jobs
    )
    return plan if any(trains) else None


def _is_ready(plan: LaunchPlan) -> bool:
    """Whether there is something to check without further arguments."""
    needs = [need for job in plan.jobs for need in job.needs if need.severity != "note"]
    return any(job.is_first_run for job in plan.jobs) or any(is_known(n.path) and not n.remote for n in needs)


def _checkpoints(folders: _Folders) -> Iterator[str]:
    """One for each folder: the folder itself where it is a model's, or else the best or the last file."""
    for folder, files in folders:
        weights = [path for path in files if _named(path, CHECKPOINT_NAMES)]
        if weights and any(
            os.path.basename(path) in ("config.json", "adapter_config.json") for path in files
        ):
            yield folder
        elif weights:
            yield max(weights, key=lambda path: ("best" in os.path.basename(path), path))
