"""Which scripts, programs and configs are runs of their own, and what those read and write."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from ckptcheck.commands.init.candidates import Kind
from ckptcheck.commands.init.drafts import DraftEntry
from ckptcheck.commands.init.project import Project, relative
from ckptcheck.commands.launch import plan_launch
from ckptcheck.commands.launch.plan import LaunchPlan
from ckptcheck.config.hydra_main import HydraMain, hydra_main
from ckptcheck.config.options import Options
from ckptcheck.files.locate import suggest
from ckptcheck.files.paths import is_within
from ckptcheck.jobs.common_flags import ANY_PROGRAM, DATA_PRODUCERS
from ckptcheck.jobs.job import Job, RequiredPath
from ckptcheck.records.errors import CannotCheck, Fault
from ckptcheck.shell.disk import resolve
from ckptcheck.shell.words import is_known


@dataclass
class PlannedRun:
    """The paths that it gives are absolute."""

    entry: DraftEntry
    kind: Kind
    plan: LaunchPlan

    @cached_property
    def place(self) -> str:
        return os.path.abspath(self.entry.path)

    @cached_property
    def needs(self) -> list[RequiredPath]:
        """Apart from its own file, and from what it may do without."""
        needs = (need for job in self.plan.jobs for need in job.needs)
        return [need for need in needs if need.severity != "note" and need.path != self.place]

    @cached_property
    def uses(self) -> set[str]:
        """The files that are checked through it: scripts that it starts, programs, configs and inputs."""
        paths = {need.found.path for need in self.needs}
        for job in self.plan.jobs:
            program = job.command.words[0]
            paths |= {resolve(job.command.folder, program.text), os.path.abspath(program.spot.path or "")}
        return paths - {self.place}

    @cached_property
    def saves(self) -> set[str]:
        """Where it writes, unless that holds the run's own file, as `--output .` does."""
        jobs = (job for job in self.plan.jobs if not re.search(DATA_PRODUCERS, job.program))
        return {job.save for job in jobs if job.save and not is_within(self.place, job.save)}

    @cached_property
    def hydra(self) -> HydraMain | None:
        return hydra_main(self.place, Options([]), os.getcwd()) if self.kind == "program" else None

    @property
    def uses_a_model(self) -> bool:
        jobs = self.plan.jobs
        if self.kind == "config":
            # A config of no known trainer is too often one part of a larger one.
            return any(job.trainer is not ANY_PROGRAM for job in jobs)
        if self.kind == "hydra":
            return any(map(_uses_a_model, jobs)) or any(need.role != "config" for need in self.needs)
        return any(map(_uses_a_model, jobs)) or self.hydra is not None

    @property
    def wants_arguments(self) -> bool:
        """Whether there is nothing to check without them."""
        if self.hydra or any(is_known(need.path) for need in self.needs):
            return False
        return bool(self.needs) or self.kind == "program"


def planned(path: str, kind: Kind, args: list[str] | None = None) -> PlannedRun | None:
    try:
        plan = plan_launch(path, args or (), None)
    except (CannotCheck, Fault, OSError):
        return None
    run = PlannedRun(DraftEntry("launch", path, args), kind, plan)
    if not run.uses_a_model:
        return None
    if run.wants_arguments:
        run.entry.args, run.entry.obstacle = [], "its paths come from its arguments or environment"
    return run


def _uses_a_model(job: Job) -> bool:
    return job.trainer is not ANY_PROGRAM or job.trains or bool(job.of("weights", "resume", "adapter"))


def outermost(runs: Sequence[PlannedRun], project: Project) -> list[PlannedRun]:
    """Without those that are checked through another, and the copies that a run saves of itself."""
    saves = {save for run in runs for save in run.saves}
    used: set[str] = set()
    kept = set()
    # A run uses all that the runs which it starts use, and so comes before them.
    for run in sorted(runs, key=lambda run: (run.kind != "script", -len(run.uses))):
        is_copy = run.entry.path not in project.tracked and lies_in(run.place, saves)
        if not is_copy and (run.place not in used or run.entry.args):
            kept.add(run.entry.name)
            used |= set() if run.entry.obstacle or run.entry.excuse else run.uses
    # A program that has an entry with arguments needs none to fill in.
    given = {run.entry.path for run in runs if run.entry.args}
    unwanted = {run.entry.name for run in runs if run.entry.obstacle and run.entry.path in given}
    kept -= unwanted
    return [run for run in runs if run.entry.name in kept]


def lies_in(path: str, folders: set[str]) -> bool:
    return any(is_within(path, folder) for folder in folders)


def excuse(run: PlannedRun, runs: Sequence[PlannedRun], project: Project) -> str | None:
    """Why its inputs are absent, where none of them is absent by mistake."""
    needs = [need for need in (*run.needs, *run.plan.own_needs) if not need.remote and is_known(need.path)]
    absent = dict.fromkeys(need.path for need in needs if need.found.state == "absent")
    reasons = [next(_reasons(path, run, runs, project), None) for path in absent]
    return reasons[0] if reasons and all(reasons) else None


def _reasons(path: str, run: PlannedRun, runs: Sequence[PlannedRun], project: Project) -> Iterator[str]:
    name = relative(path)
    for other in runs:
        if other is not run and lies_in(path, {save for save in other.saves if not os.path.exists(save)}):
            yield f"it reads {name}, which {other.entry.path} has yet to write"
    if _looks_mistyped(path, project):
        return
    if os.path.isabs(name):
        if not os.path.isdir(os.path.dirname(path)):
            yield f"it reads {name}, whose folder is not on this machine"
    elif project.would_ignore(name):
        yield f"it reads {name}, which git ignores and this checkout lacks"


def _looks_mistyped(path: str, project: Project) -> bool:
    """Where git holds a folder for each data set, a namesake in the next one is another data set."""
    meant, folder = suggest(path), os.path.dirname(path)
    is_kept = any(os.path.dirname(file) == relative(folder) for file in project.tracked)
    return meant is not None and (is_within(meant, folder) or not is_kept)
