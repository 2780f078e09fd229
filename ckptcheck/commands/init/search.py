"""From a project's files to the entries that it deserves."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import islice

from ckptcheck.commands.init.budget import OutOfTime, TimeBudget
from ckptcheck.commands.init.candidates import Kind, checkpoints, data_folders, launchable
from ckptcheck.commands.init.drafts import DraftEntry
from ckptcheck.commands.init.project import MAX_FOLDERS, Project
from ckptcheck.commands.init.readme import shown_commands
from ckptcheck.commands.init.runs import PlannedRun, excuse, lies_in, outermost, planned
from ckptcheck.records.log import Log
from ckptcheck.records.wording import count, listing

MAX_CHECKPOINTS = 20
MAX_SHOWN_COMMANDS = 100


class EntrySearch:
    def __init__(self, project: Project, budget: TimeBudget, log: Log) -> None:
        self._project, self._budget, self._log = project, budget, log
        self._unread: list[str] = []
        # What the limits left out.
        self.remarks: list[str] = []

    def entries(self) -> list[DraftEntry]:
        project = self._project
        runs = outermost(self._runs(), project)
        for run in runs:
            run.entry.excuse = excuse(run, runs, project) or run.entry.excuse
        saves = {save for run in runs for save in run.saves}
        used = {path for run in runs for path in run.uses}
        data = [path for path in data_folders(project) if not lies_in(os.path.abspath(path), saves)]
        weights = [path for path in checkpoints(project) if not lies_in(os.path.abspath(path), saves)]
        weights = [path for path in weights if os.path.abspath(path) not in used]
        if len(weights) > MAX_CHECKPOINTS:
            self._pass_over(
                count(len(weights) - MAX_CHECKPOINTS, "further checkpoint"), "add those that matter"
            )
        if project.is_cut_short:
            self._pass_over("the rest of the project", f"the limit is {MAX_FOLDERS} folders")
        if self._unread:
            self._pass_over(listing(self._unread), self._budget.limits)
        return [
            *(run.entry for run in runs),
            *(DraftEntry("vocab", path) for path in data),
            *(DraftEntry("inspect", path) for path in weights[:MAX_CHECKPOINTS]),
        ]

    def _runs(self) -> list[PlannedRun]:
        kinds = dict(launchable(self._project))
        started = {path: kind for path, kind in kinds.items() if kind in ("script", "program")}
        runs = [run for path, kind in started.items() for run in self._plan(path, kind)]
        configs = {path: kind for path, kind in kinds.items() if path not in started}
        roots = [path for path, kind in configs.items() if kind == "hydra"]
        runs += list(self._other_primaries(runs, roots))
        runs += list(self._from_readmes(runs, {path for path in started if kinds[path] == "program"}))
        for path in _outside_hydra_trees(configs, runs, roots):
            runs += self._plan(path, configs[path])
        return runs

    def _from_readmes(self, runs: Sequence[PlannedRun], programs: set[str]) -> Iterator[PlannedRun]:
        """Commands that differ in no file, only in a rate or a device, would be checked alike."""
        seen = {(run.entry.path, frozenset(run.uses)) for run in runs}
        for shown in islice(shown_commands(self._project, programs), MAX_SHOWN_COMMANDS):
            for run in self._plan(shown.program, "program", shown.args):
                if not run.entry.obstacle and (inputs := (shown.program, frozenset(run.uses))) not in seen:
                    seen.add(inputs)
                    run.entry.excuse = f"{shown.readme} shows this command, and it does not pass here"
                    yield run

    def _other_primaries(self, runs: Sequence[PlannedRun], roots: Sequence[str]) -> Iterator[PlannedRun]:
        """The Hydra configs beside a program's own, which `--config-name` chooses."""
        taken = {run.hydra.primary for run in runs if run.hydra}
        programs = sorted((run for run in runs if run.hydra), key=lambda run: "train" not in run.entry.path)
        for path in roots:
            folder, name = os.path.split(os.path.abspath(path))
            program = next((run for run in programs if run.hydra and folder in run.hydra.roots), None)
            if program and os.path.abspath(path) not in taken and name.endswith(".yaml"):
                yield from self._plan(
                    program.entry.path, "program", ["--config-name", name.removesuffix(".yaml")]
                )

    def _plan(self, path: str, kind: Kind, args: list[str] | None = None) -> list[PlannedRun]:
        try:
            run = self._budget.spend(partial(planned, path, kind, args))
        except OutOfTime:
            self._unread.append(path)
            return []
        return [run] if run else []

    def _pass_over(self, what: str, why: str) -> None:
        self._log.skip("file", what, why, matters=False)
        self.remarks.append(f"{what} ({why})")


def _outside_hydra_trees(
    configs: Iterable[str], runs: Sequence[PlannedRun], roots: Sequence[str]
) -> Iterator[str]:
    """The files in a Hydra program's folder of configs, and in the folders below any root, are parts."""
    mains = [run.hydra for run in runs if run.hydra]
    primaries = {main.primary for main in mains}
    # Beside the program itself, other configs may lie there too.
    trees = {root for main in mains for root in main.roots if root != main.script_folder}
    homes = {os.path.dirname(os.path.abspath(path)) for path in roots} - {os.getcwd()}
    for path in configs:
        place = os.path.abspath(path)
        is_part = lies_in(place, trees) or lies_in(os.path.dirname(os.path.dirname(place)), homes)
        if not is_part and place not in primaries:
            yield path
