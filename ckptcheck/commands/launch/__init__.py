"""Will this training command find and fit what it restores? It is read, never executed."""

from __future__ import annotations

import os
from collections.abc import Sequence

from ckptcheck.commands.answer import answer
from ckptcheck.commands.launch.paths import Presences, unlock
from ckptcheck.commands.launch.plan import LaunchPlan
from ckptcheck.commands.launch.reader import plan_command, plan_file
from ckptcheck.commands.launch.restores import RestoreChecks
from ckptcheck.files.locate import existing
from ckptcheck.files.text import DOCUMENT_SUFFIXES
from ckptcheck.jobs.common_flags import ANY_PROGRAM, STARTS_AFRESH
from ckptcheck.jobs.facts import WindowsLineEndings
from ckptcheck.records.errors import CannotCheck
from ckptcheck.records.findings import Finding as Finding
from ckptcheck.records.findings import Fix as Fix
from ckptcheck.records.log import Log
from ckptcheck.records.options import DiffOptions, LaunchOptions, declared
from ckptcheck.records.wording import command as command
from ckptcheck.records.wording import path_word as path_word
from ckptcheck.reports.report import Report
from ckptcheck.shell.disk import shown


def launch(script: str | None, words: Sequence[str] = (), options: LaunchOptions | None = None) -> Report:
    """Check a script or config with its arguments or, where `script` is None, the command in `words`."""
    chosen = options or LaunchOptions()
    shared = {name: value for name, value in vars(chosen).items() if name in declared(DiffOptions)}
    fitting = DiffOptions(**shared, may_start_framework=False)
    return answer(lambda log: _check(plan_launch(script, words, chosen.cwd, log), fitting, log))


def plan_launch(script: str | None, words: Sequence[str], cwd: str | None, log: Log) -> LaunchPlan:
    if cwd is not None and not existing(cwd).is_dir():
        raise CannotCheck(f"{cwd} is not a folder")
    folder = os.path.abspath(cwd or os.curdir)
    if script is None:
        return plan_command(words, folder, os.environ)
    source = existing(script)
    if source.is_dir():
        raise CannotCheck(f"{script} is a folder; name a script or a training config in it")
    plan, own = plan_file(script, words, folder, os.environ), os.path.dirname(os.path.abspath(script))
    if cwd is None and plan.lost and own != folder:
        other = plan_file(script, words, own, os.environ)
        plan = other if other.found > plan.found and other.lost <= plan.lost else plan
    if b"\r\n" in source.read(0, 1 << 16) and not script.lower().endswith((*DOCUMENT_SUFFIXES, ".py")):
        log.add(WindowsLineEndings(script, severity="warning"))
    return plan


def _check(plan: LaunchPlan, options: DiffOptions, log: Log) -> None:
    log.take(plan.skipped)
    presences, restores = Presences(log), RestoreChecks(options, log)
    log.add(*plan.faults.values())
    for need in plan.own_needs:
        presences.is_there(need, plan.folder)
    for place, job in enumerate(plan.jobs):
        log.add(*job.faults)
        earlier, unsure = plan.jobs[max(0, place - 200) : place], job.command.depends_on
        present = [need for need in job.needs if presences.is_there(need, job.folder, earlier, unsure)]
        restores.check(job, present, earlier)
        for option in job.keywords:
            log.check(f"that {option.flag} {option.text} is a keyword, and not a path")
            if option.text.lower() not in STARTS_AFRESH:
                log.skip(
                    "restore",
                    f"what {option.flag} {option.text} restores",
                    "the script picks it; use ckptcheck run",
                )
        if job.is_first_run:
            log.check(f"that {job.label} is a first run, with nothing of its own to resume")
        if job.trainer is not ANY_PROGRAM or job.needs:
            named = [need.word.spot for need in job.needs]
            for word in (word for word in job.options.unread if word.spot not in named):
                log.skip("script", f"further arguments at {word.spot.label}", unlock(word.text))
    presences.report()
    where = "the current folder" if plan.folder == os.getcwd() else shown(plan.folder)
    if log.checked or log.facts:
        log.checked.insert(0, f"paths as seen from {where}")
    elif not log.skipped:
        raise CannotCheck("no command in it names a checkpoint, a vocabulary or data by a flag that is known")
