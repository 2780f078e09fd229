"""A resume that names no file: what has the job's output folder to go on from?"""

from __future__ import annotations

import ast
import os
import re
from itertools import islice

from ckptcheck.config.options import OFF, Option
from ckptcheck.files.paths import is_within
from ckptcheck.files.suffixes import CHECKPOINT_SUFFIXES
from ckptcheck.jobs.common_flags import ANY_PROGRAM, EVALUATES, READERS, RESUMES_NEWEST
from ckptcheck.jobs.contents import MAX_LISTED, files_below
from ckptcheck.jobs.facts import AtWord
from ckptcheck.jobs.input_facts import OnlyExports
from ckptcheck.jobs.job import Job, names_in
from ckptcheck.jobs.trainer import Flag
from ckptcheck.records.errors import CannotCheck, Fault
from ckptcheck.records.source import Source
from ckptcheck.shell.disk import shown
from ckptcheck.shell.words import is_known

# A run saves all its files alike, so the newest few speak for the rest.
MAX_OPENED = 6

_RESUME_FLAG = re.compile(
    r"(auto_?)?(resume|continue)(_(train(ing)?|run|state|(from_)?(checkpoint|ckpt)s?))?"
)
# Files of training state, and those that point a resume to its save.
_STATE_NAME = re.compile(
    r"latest(_checkpointed_iteration\.txt)?|last_checkpoint|\.metadata|.*\.(state|distcp|pdopt|pkl)"
    r"|.*(optim|trainer_state|train(ing)?_state|random_states|model_states).*",
    re.I,
)
# Code that resumes from weights alone keeps them under such a name.
_KEPT_FOR_RESUME = re.compile(r"(?<![a-z])(last|latest)(?![a-z])")
_DATED = re.compile(r".*20\d\d[-_]?\d\d[-_]?\d\d.*")


def resume_option(job: Job) -> Option | None:
    """Any that asks for a resume, whether by a switch, a keyword or a path."""
    options = (o for name, o in job.options.given.items() if _RESUME_FLAG.fullmatch(name.rpartition(".")[2]))
    keywords = (option for option in job.keywords if option.text.lower() in RESUMES_NEWEST)
    return next((o for o in (*options, *keywords) if o.text.lower() not in (*OFF, "never")), None)


def look_for_own_saves(job: Job) -> None:
    asked = resume_option(job)
    if not (asked and job.save and _is_left_to_the_script(job, asked, job.save)):
        return
    folder = _newest_run(job.save)
    try:
        paths = sorted(islice(files_below(folder), MAX_LISTED), key=_in_order_of_steps, reverse=True)
    except FileNotFoundError:
        paths = []
    except OSError:
        job.is_first_run = False
        return
    named = {need.path for need in job.needs}
    paths = [path for path in paths if path not in named and job.disk.find(path).state == "present"]
    saves = [path for path in paths if path.endswith(CHECKPOINT_SUFFIXES)]
    has_state = any(_STATE_NAME.fullmatch(os.path.basename(path)) for path in paths)
    if not (saves or has_state):
        job.own_saves = "none"
        return
    is_kept = _loads_weights_alone(job) or any(
        _KEPT_FOR_RESUME.search(os.path.relpath(path, folder)) for path in saves
    )
    if has_state or is_kept or len(paths) == MAX_LISTED or any(map(_may_hold_state, _one_of_each(saves))):
        job.own_saves = "state"
        # A job that was killed while it saved leaves a newest file that cannot be read.
        own = [path for path in saves if os.path.dirname(path) == folder]
        if own and not job.of("resume"):
            job.needs.append(job.need(asked, Flag("file"), max(own, key=os.path.getmtime)))
        return
    exports = dict.fromkeys(os.path.relpath(path, folder).split(os.sep)[0] for path in saves)
    fact = OnlyExports(shown(folder), asked.flag, list(exports), severity="warning")
    job.faults.append(fact.given(AtWord(asked.word)))
    job.own_saves = "exports"
    job.needs = [need for need in job.needs if not (need.role == "resume" and need.path == job.save)]


def _is_left_to_the_script(job: Job, asked: Option, save: str) -> bool:
    names_no_file = asked.text.lower() in (*RESUMES_NEWEST, "true", "yes", "1")
    # The output folder itself is no more a name for one of its saves than a keyword is.
    names_no_file = names_no_file or (job.path(asked.text) == save and job.trainer is ANY_PROGRAM)
    is_unknown = job.trainer is ANY_PROGRAM or job.is_first_run or asked in job.keywords
    is_found = any(need.path != save for need in job.of("resume"))
    is_found = is_found or any(is_within(need.path, save) and not need.is_guess for need in job.of("weights"))
    is_reader = re.search(READERS, job.program) or job.options.get(*EVALUATES)
    is_own_folder = is_known(save) and not is_within(job.folder, save)
    # An earlier command of the script may save there first.
    is_as_now = job.disk.find(os.path.join(save, "next-last.pt")).state == "absent"
    return names_no_file and is_unknown and is_own_folder and is_as_now and not (is_found or is_reader)


def _loads_weights_alone(job: Job) -> bool:
    """Whether its code is seen to resume from bare weights."""
    loads = [ast.unparse(call).lower() for call in job.code.calls("load_state_dict")]
    has_other_loader = not job.code.names.isdisjoint(("load_checkpoint", "load_state"))
    return bool(loads) and not has_other_loader and not any("opt" in load.partition("(")[0] for load in loads)


def _newest_run(save: str) -> str:
    """Where each run has a folder named for its date, the last of them."""
    names = names_in(save)
    runs = [name for name in names if _DATED.fullmatch(name) and os.path.isdir(os.path.join(save, name))]
    has_own = any(name.endswith(CHECKPOINT_SUFFIXES) or _STATE_NAME.fullmatch(name) for name in names)
    is_all_runs = all(name in runs for name in names if os.path.isdir(os.path.join(save, name)))
    return os.path.join(save, runs[-1]) if runs and is_all_runs and not has_own else save


def _in_order_of_steps(path: str) -> str:
    return re.sub(r"\d+", lambda number: number[0].zfill(20), path)


def _one_of_each(saves: list[str]) -> list[str]:
    """The newest of each series of names, such as `model_N.pt` and `state_N.pt`."""
    return list({re.sub(r"\d+", "", path): path for path in reversed(saves)}.values())[:MAX_OPENED]


def _may_hold_state(path: str) -> bool:
    from ckptcheck.formats.checkpoints import read_file
    from ckptcheck.formats.checkpoints.training_state import read_training_state

    try:
        checkpoint = read_file(Source(shown(path)))
        state = read_training_state(checkpoint)
    except (Fault, CannotCheck, OSError):
        return True
    counts_steps = any(re.search("epoch|step|iter", name) for name in state.records)
    return bool(state.optimizers or state.schedulers or counts_steps or not checkpoint.tensors)
