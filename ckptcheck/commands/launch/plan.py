"""The plan of a script: its programs in order, each with what it restores, reads and saves."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import chain

from ckptcheck.commands.launch.configs import read_configs, settings_of
from ckptcheck.commands.launch.reads_and_writes import read_flags, record_writes
from ckptcheck.commands.launch.typing_slips import pasted_dashes
from ckptcheck.config.hydra_main import hydra_main
from ckptcheck.config.hydra_process import HydraProcess
from ckptcheck.config.options import Options, plain
from ckptcheck.files.locate import is_slip
from ckptcheck.frameworks import frameworks
from ckptcheck.jobs import common_flags as table
from ckptcheck.jobs.code_inputs import trace_code
from ckptcheck.jobs.contents import Content, content_of, promised
from ckptcheck.jobs.facts import AtWord, HydraRefuses, StrayFlags
from ckptcheck.jobs.job import Job, RequiredPath, names_in, program_name
from ckptcheck.jobs.other_inputs import find_other_inputs
from ckptcheck.jobs.own_saves import look_for_own_saves
from ckptcheck.jobs.program import Program, read_program
from ckptcheck.jobs.trainer import Trainer
from ckptcheck.records.errors import CannotCheck
from ckptcheck.records.facts import Fact
from ckptcheck.records.findings import Fix, Skipped
from ckptcheck.shell.disk import Disk, Presence, resolve, shown
from ckptcheck.shell.programs import BYSTANDERS, INLINE_CODE
from ckptcheck.shell.words import Command, SourceSpan, Word, is_known

MAX_TRACED = 200


@dataclass
class LaunchPlan:
    folder: str
    jobs: list[Job] = field(default_factory=list)
    # Paths that the script itself stops without, or goes astray without.
    own_needs: list[RequiredPath] = field(default_factory=list)
    # Mistakes in the script's own text, by their place.
    faults: dict[object, Fact] = field(default_factory=dict)
    skipped: dict[Skipped, None] = field(default_factory=dict)
    # How many of the paths that it names were found, and not found.
    found: int = 0
    lost: int = 0
    hydra: HydraProcess = field(default_factory=HydraProcess)
    # Each file is looked at once, however many commands name it.
    content_of: Callable[[str], Content] = field(default_factory=lambda: cache(content_of))
    program_at: Callable[[str], Program] = field(default_factory=lambda: cache(read_program))
    traced: int = 0

    @cached_property
    def training_programs(self) -> str:
        return "|".join(
            filter(None, [table.OTHER_PROGRAMS, *(framework.programs for framework in frameworks())])
        )

    def program(self, command: Command, disk: Disk) -> None:
        name = program_name(command)
        if name in BYSTANDERS:
            return
        job = Job(command, table.ANY_PROGRAM, Options(command.words[1:]), disk, command.folder)
        if name != INLINE_CODE:
            self._read(job)
        record_writes(job)
        has_inputs = job.needs or job.faults or job.keywords or job.unfound
        if has_inputs or job.save or job.trains or job.trainer is not table.ANY_PROGRAM:
            self.jobs.append(job)
        sure = [need for need in job.needs if not (need.is_guess and need.severity == "note")]
        paths = [need.found.state for need in sure if not need.remote and not need.implicit]
        if command.words[0].text.endswith(".py"):
            program = disk.find(resolve(command.folder, command.words[0].text))
            paths.append(program.state)
            if program.state == "absent" and command.depends_on is None:
                self.own_needs += _mistyped_program(command.words[0], program)
        self.found += paths.count("present")
        self.lost += paths.count("absent")

    def needs(self, word: Word, path: str, effect: str) -> None:
        self.lost += 1
        self.own_needs.append(RequiredPath("file", "", word, path, Presence("absent", path), effect))

    def stray(self, spot: SourceSpan) -> None:
        flags = re.findall(r"(?<!\S)--[\w-]+", spot.content[spot.start : spot.end].decode("utf-8", "replace"))
        restores = [
            flag
            for flag in flags
            if plain(flag) in table.RESTORE_NAMES
            or any(plain(flag) in t.starting_points for t in _trainers())
        ]
        if flags:
            stray = StrayFlags(None, restores or flags, severity="error" if restores else "warning")
            self.faults[spot.path, spot.start] = stray.given(AtWord(Word(flags[0], spot.narrowed(flags[0]))))

    def landmark(self, exists: bool) -> None:
        self.found += exists
        self.lost += not exists

    def skip(self, what: str, why: str) -> None:
        self.skipped[Skipped(what, why, "script")] = None

    def skip_config(self, what: str, why: str) -> None:
        self.skipped[Skipped(what, why, "config")] = None

    def _read(self, job: Job) -> None:
        job.config = read_configs(job, _trainer(job) is not table.ANY_PROGRAM, self.skip_config, self.hydra)
        job.faults += [*pasted_dashes(job), *self._refusals(job)]
        self._read_code(job)
        job.trainer = trainer = _trainer(job)
        # After `-o`, `a.b=1` is an override.
        overrides = [option.override for option in job.options.arguments]
        given = filter(None, map(job.options.get, trainer.saves))
        saves = next((o for o in given if not o.is_switch and o.text not in overrides), None)
        if folder := saves.text if saves else trainer.default_save:
            job.save = job.path(folder)
        if trainer.implicit_restores:
            trainer.implicit_restores(job)
        read_flags(job)
        if _uses_a_model(job):
            find_other_inputs(job, self.content_of)
        look_for_own_saves(job)
        job.settings = settings_of(job)
        job.settings |= {n: value for n, value in job.assumed.items() if not any(job.options.every(n))}

    def _read_code(self, job: Job) -> None:
        path = resolve(job.command.folder, job.command.words[0].text)
        try:
            job.code = self.program_at(path)
            self.traced += bool(job.code.path)
            if job.code.path and self.traced > MAX_TRACED:
                raise CannotCheck(f"the limit is {MAX_TRACED} commands")
            trace_code(job, self.program_at)
        except CannotCheck as obstacle:
            self.skip(f"the files that the code of {shown(path)} opens", str(obstacle))

    def _refusals(self, job: Job) -> list[Fact]:
        """A config by itself may be one file of a tree, and unknown words may complete a command."""
        refusal, program = job.config.refusal, job.command.words[0]
        is_sure = not job.command.depends_on and all(is_known(word.text) for word in job.command.words)
        if not (refusal and program.text and is_sure):
            return []
        main = hydra_main(resolve(job.command.folder, program.text), job.options, job.command.folder)
        if main is None or main.has_schema:
            return []
        # The refusal says why the config could not be read.
        for gap in job.config.skipped:
            self.skipped.pop(gap, None)
        return [HydraRefuses(None, refusal).given(AtWord(program))]


def _mistyped_program(word: Word, found: Presence) -> list[RequiredPath]:
    """Any other absent program may be on the PATH, or in a checkout that is not at hand."""
    folder, name = os.path.split(found.path)
    meant = next(
        (other for other in names_in(folder) if other.endswith(".py") and is_slip(name, other)), None
    )
    if meant is None:
        return []
    fix = Fix(f"Use {os.path.join(os.path.dirname(word.text), meant)}, which exists")
    return [RequiredPath("file", "", word, found.path, found, "the command would stop at once", fixes=(fix,))]


def _uses_a_model(job: Job) -> bool:
    """The arguments of a tool that fetches or prepares files are as often its outputs."""
    if job.trainer is not table.ANY_PROGRAM or job.trains or re.search(table.TRAINERS, job.program):
        return True
    if re.fullmatch(table.OTHER_PROGRAMS, job.program):
        return True
    if re.search(f"{table.PRODUCERS}|{table.DATA_PRODUCERS}", job.program):
        return False
    is_python = "." in os.path.basename(job.command.words[0].text)
    return is_python or bool(job.needs) or any(promised(option.text) for option in job.options.arguments)


@cache
def _trainers() -> list[Trainer]:
    return [trainer for framework in frameworks() for trainer in framework.trainers()]


def _is_named_for(job: Job, trainer: Trainer) -> bool:
    if not (trainer.programs and re.fullmatch(trainer.programs, job.program)):
        return False
    is_own_file = job.command.words[0].text.endswith(".py")
    return not (trainer.package and is_own_file) or trainer.package in job.code.imported.values()


def _trainer(job: Job) -> Trainer:
    by_name = (t for t in _trainers() if _is_named_for(job, t))
    by_flags = (t for t in _trainers() if any(all(map(job.options.shows, group)) for group in t.signs))
    by_code = (t for t in _trainers() if t.is_in_code and t.is_in_code(job))
    return next(chain(by_name, by_flags, by_code), table.ANY_PROGRAM)
