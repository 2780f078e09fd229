"""Is each restored checkpoint intact, and does it fit the same command's data and flags?"""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial

from ckptcheck.commands.comparing import check_fit
from ckptcheck.commands.launch.auto_resume import (
    as_leftover,
    left_by_earlier,
    overridden_start,
    switched_parts,
    unasked,
)
from ckptcheck.commands.launch.doubts import adjust_severity, resumes
from ckptcheck.commands.launch.fit_coverage import dry_run_command, log_what_was_met
from ckptcheck.commands.launch.model import target_of
from ckptcheck.commands.launch.reporter import LaunchReporter
from ckptcheck.commands.launch.watching import is_watched
from ckptcheck.commands.opening import open_checkpoint
from ckptcheck.compare.comparison import Comparison
from ckptcheck.compare.differences import changed_setting
from ckptcheck.compare.resume.facts import MomentsOutOfOrder, OtherGroups, ResumeFact
from ckptcheck.config.options import plain
from ckptcheck.config.setting_names import kind_of, name_of
from ckptcheck.files.suffixes import CHECKPOINT_SUFFIXES
from ckptcheck.formats.checkpoints.file_readers import read_file
from ckptcheck.frameworks import conventions_of
from ckptcheck.jobs.common_flags import ANY_PROGRAM, INERT_FLAGS
from ckptcheck.jobs.job import Job, RequiredPath
from ckptcheck.jobs.program import read_program
from ckptcheck.records.checkpoint import Checkpoint
from ckptcheck.records.errors import CannotCheck, Fault
from ckptcheck.records.facts import Fact
from ckptcheck.records.facts.files import NeedsClasses
from ckptcheck.records.findings import Skipped
from ckptcheck.records.log import Log
from ckptcheck.records.model import Model
from ckptcheck.records.options import DiffOptions
from ckptcheck.records.scripts import Observation, ScriptModel
from ckptcheck.records.settings import SavedConfig, leaves
from ckptcheck.records.source import Source
from ckptcheck.shell.disk import shown

MAX_COMPARISONS = 200
# Each is a run of the program.
MAX_OBSERVED = 8
_TOO_MANY = Skipped(
    "what the later commands restore", f"the limit is {MAX_OBSERVED} different ones", "restore"
)

_RESTORES = ("weights", "resume", "part", "adapter")


class RestoreChecks:
    def __init__(self, options: DiffOptions, reporter: LaunchReporter, build_command: str) -> None:
        """`build_command` asks the same question with `--build`."""
        self._build_command = build_command
        self._options, self._reporter, self._log = options, reporter, reporter.log
        self._opened: dict[str, tuple[Checkpoint | None, list[Fact]]] = {}
        self._comparisons: dict[object, Comparison | None] = {}
        self._program_at = cache(read_program)
        self._traced: set[object] = set()
        # What each command that was run has shown; None where it gave no model.
        self._observations: dict[object, Observation | None] = {}
        self._settled: dict[object, set[str]] = {}

    def check(self, job: Job, present: Sequence[RequiredPath], earlier: Sequence[Job]) -> Comparison | None:
        """Returns the comparison of the model that the job's data goes into."""
        for need in job.needs:
            if need.implicit and need.found.state == "coming":
                self._reporter.report(job, need, left_by_earlier(job, need, earlier))
        own = self._own_loading(job, present)
        fits = [
            (need, self._restore(job, need, present, own.pop(need.path, [])))
            for need in present
            if need.role in _RESTORES
        ]
        for need in present:
            self._reporter.report(job, need, own.pop(need.path, []))
        return next((fit for need, fit in fits if fit and need.role in ("weights", "resume")), None)

    def observe(self, job: Job, present: Sequence[RequiredPath]) -> tuple[Observation | None, set[str]]:
        """With `--build`, after `check`. Returns what the job restores, and the paths that this settles."""
        key = _run_of(job)
        awaits_files = any(need.found.state == "coming" for need in job.needs)
        if not (self._options.build and is_watched(job)) or awaits_files:
            return None, set()
        from ckptcheck.commands.launch.building import observe
        from ckptcheck.commands.launch.observed import ObservedRestores

        if key not in self._observations:
            if any(shown(need.found.path) in self._reporter.failed for need in present):
                return None, set()
            if len(self._observations) >= MAX_OBSERVED:
                self._log.take([] if _TOO_MANY in self._log.skipped else [_TOO_MANY])
                return None, set()
            self._observations[key] = observe(job, self._options)
        seen = self._observations[key]
        if seen is not None and key not in self._settled:
            checks = ObservedRestores(job, present, seen, self._reporter)
            settled = checks.check(lambda need, inputs: self._restore(job, need, inputs, []))
            self._settled[key] = {need.path for need in settled}
        return seen, self._settled.get(key, set())

    def open(self, need: RequiredPath) -> Checkpoint | None:
        path = shown(need.found.path)
        if path not in self._opened:
            opened: list[Checkpoint] = []
            key, values = self._options.key, self._options.values
            facts = self._reporter.attempt(
                "restore",
                f"what is in {path}",
                path,
                lambda log: opened.append(open_checkpoint(path, key, log, values)),
            )
            self._opened[path] = (opened[0] if opened else None, facts)
        return self._opened[path][0]

    def _own_loading(self, job: Job, present: Sequence[RequiredPath]) -> dict[str, list[Fact]]:
        """For each file, what the program's own code shows about its load."""
        further = (n for n in present if n.role == "file" and n.path.endswith(CHECKPOINT_SUFFIXES))
        needs = [*further, *(need for need in present if need.role in _RESTORES)]
        needs = [need for need in needs if not need.implicit and Source(need.found.path).is_file()]
        key = (job.code.path, job.folder, _flags_of(job), tuple(need.path for need in needs))
        if not (job.code.path and needs) or key in self._traced or len(self._traced) > MAX_COMPARISONS:
            return {}
        self._traced.add(key)
        from ckptcheck.commands.launch.own_loading import OwnLoading

        found = {}
        # The restore's own gap already says that its fit is open.
        with suppress(RecursionError):
            loading = OwnLoading(job, needs, self._peek, self._program_at)
            for need in needs:
                path, check = shown(need.found.path), partial(loading.check, need, self._options.build)
                found[need.path] = self._reporter.attempt("restore", f"how {path} is loaded", path, check)
        return found

    def _peek(self, need: RequiredPath) -> Checkpoint | None:
        """The check of a further file says what is wrong with it."""
        if need.role in _RESTORES:
            return self.open(need)
        with suppress(Fault, CannotCheck, OSError):
            return read_file(Source(shown(need.found.path)))
        return None

    def _restore(
        self, job: Job, need: RequiredPath, present: Sequence[RequiredPath], own: Sequence[Fact]
    ) -> Comparison | None:
        checkpoint, path = self.open(need), shown(need.found.path)
        judged = (_as_its_loader_sees(job, need, checkpoint, fact) for fact in self._opened[path][1])
        facts = [fact for fact in judged if fact]
        inputs = tuple(other.found.path for other in present if not other.implicit)
        key = (path, need.role, inputs, _flags_of(job), job.command.ranks, job.code.path)
        refusal = job.trainer.refusal(job, need, checkpoint) if checkpoint and job.trainer.refusal else None
        refusals = [refusal] if refusal else self._check_tuning(job, need, checkpoint, present)
        if checkpoint is None or refusals:
            self._log.check_routine(f"{path} exists", path)
            facts += refusals
        elif key not in self._comparisons:
            facts += self._compare(job, need, checkpoint, present, key, own)
            if need.implicit:
                self._log.check(f"{path}, which {job.trainer.name} would resume without being asked")
                facts = as_leftover(job, need, facts) or overridden_start(job, need, checkpoint) or facts
        self._reporter.report(job, need, [unasked(job, need, f) for f in facts] if need.implicit else facts)
        return self._comparisons.get(key)

    def _check_tuning(
        self, job: Job, need: RequiredPath, checkpoint: Checkpoint | None, present: Sequence[RequiredPath]
    ) -> list[Fact]:
        """Returns what stops a resume. A base's fault is reported at the option that names the modules."""
        tuning = job.trainer.tuning(job) if job.trainer.tuning else None
        if checkpoint is None or tuning is None or (not tuning.is_adapter and not job.states_everything):
            return []
        attempt = partial(self._reporter.attempt, "restore", "the adapter's target modules", checkpoint.path)
        if need.role == "resume":
            base = next((self.open(other) for other in present if other.role == "weights"), None)
            return attempt(partial(tuning.check_resumed, checkpoint, base))
        if need.role == "weights" and tuning.named_by:
            facts = attempt(partial(tuning.check_base, checkpoint))
            self._reporter.report(job, need._replace(word=tuning.named_by.word), facts)
        return []

    def _target(
        self,
        job: Job,
        need: RequiredPath,
        checkpoint: Checkpoint,
        present: Sequence[RequiredPath],
        options: DiffOptions,
    ) -> Model:
        """Notes what a run has shown, so that the job is not run again for that."""
        describe = partial(target_of, _with_defaults(job, checkpoint), need, checkpoint, present, self.open)
        if not options.build:
            return describe(options)
        from ckptcheck.commands.launch.building import as_observed

        seen, is_named = self._observations.setdefault(_run_of(job), None), need in job.needs
        target = None
        if seen and not is_named:
            target = as_observed(job, seen, describe(replace(options, build=False)), checkpoint)
        target = target or describe(options)
        if isinstance(target, ScriptModel):
            self._observations[_run_of(job)] = seen or target.observation
        # The program's flags are those of its own model.
        return replace(target, settings={}) if need.role == "part" and not is_named else target

    def _compare(
        self,
        job: Job,
        need: RequiredPath,
        checkpoint: Checkpoint,
        present: Sequence[RequiredPath],
        key: object,
        own: Sequence[Fact],
    ) -> list[Fact]:
        path = shown(need.found.path)
        self._comparisons[key] = None
        if len(self._comparisons) > MAX_COMPARISONS:
            why = f"the limit is {MAX_COMPARISONS} different ones"
            self._log.skip("restore", "whether the later restores fit", why, path)
            return []

        def fit(log: Log) -> None:
            ranks = self._options.world_size or job.command.ranks
            options = replace(self._options, resume=resumes(job, need, checkpoint), world_size=ranks)
            target = self._target(job, need, checkpoint, present, options)
            if isinstance(target, ScriptModel) and need not in job.needs and not target.is_loaded:
                log.add(*(remark for remark in target.remarks if isinstance(remark, NeedsClasses)))
                why = f"{job.program} opens it, and was not seen to pass it to load_state_dict"
                log.skip("restore", f"whether {path} fits", why, path, command=dry_run_command(job))
                return
            comparison = self._comparisons[key] = check_fit(checkpoint, target, options, log)
            if comparison.errors and comparison.pairings:
                from ckptcheck.commands.offers import offers_for_rows

                log.add(*offers_for_rows(comparison, options))
            else:
                log.add(*comparison.differences)
            if not options.values:
                log.skip("values", "NaN and infinity", "pass --values", matters=False)
            if not any(fact.is_error for fact in own):
                log_what_was_met(job, need, comparison, log, None if options.build else self._build_command)
            log.coverage.settle(path)

        facts = self._reporter.attempt("restore", f"whether {checkpoint.path} fits the model", path, fit)
        seen = self._observations.get(_run_of(job))
        if seen and seen.optimizers:
            # They are judged as the script really restores them.
            facts = [fact for fact in facts if not isinstance(fact, OtherGroups | MomentsOutOfOrder)]
        switched = switched_parts(job, checkpoint) if need.role != "part" else ()
        comparison = self._comparisons[key]
        is_built = bool(comparison and comparison.match.model.has_run_settings)
        return _joined([*switched, *(adjust_severity(job, need, fact, is_built) for fact in facts)], own)


def _run_of(job: Job) -> object:
    """Equal for the rounds of a sweep that build and restore the same."""
    words = tuple(word.text for word in job.options.positional)
    return job.command.folder, job.code.path, _flags_of(job), words, job.save


def _flags_of(job: Job) -> tuple[tuple[str, str], ...]:
    given = job.options.given.values()
    return tuple((o.flag, o.text) for o in given if not re.fullmatch(INERT_FLAGS, plain(o.flag)))


def _joined(compared: Sequence[Fact], own: Sequence[Fact]) -> list[Fact]:
    """Where the code and the comparison show one cause, the surer finding stands."""
    alarms = [fact for fact in compared if fact.severity != "note"]
    of_the_run = [fact for fact in alarms if isinstance(fact, ResumeFact)]
    for fact in own:
        if fact.rule == "resume-state" and any(other.is_error for other in of_the_run):
            continue
        if fact.keys and any(other.keys or changed_setting(other) for other in alarms):
            continue
        return [fact, *(other for other in compared if fact.keys or other not in of_the_run)]
    return list(compared)


def _as_its_loader_sees(
    job: Job, need: RequiredPath, checkpoint: Checkpoint | None, fact: Fact
) -> Fact | None:
    if isinstance(fact, NeedsClasses) and need not in job.needs:
        return None  # The program was run, and has shown whether it has them.
    if not isinstance(fact, NeedsClasses) or job.trainer is ANY_PROGRAM:
        return fact
    judge = job.trainer.judge_classes
    # Otherwise a framework loads its own classes.
    return judge(job, need, checkpoint, fact) if judge and checkpoint else None


def _may_read(job: Job, path: str) -> bool:
    """Whether its code spells the end of that file's name, and so may build its model from the file."""
    name = os.path.basename(path).lower()
    return any(text.endswith(name) or ("." in text[:-1] and name.endswith(text)) for text in job.code.texts)


def _with_defaults(job: Job, checkpoint: Checkpoint) -> Job:
    """With the defaults of its code for those settings of the model that the checkpoint saved."""
    if job.code.reads_saved_settings or not job.defaults:
        return job
    from ckptcheck.compare.settings import is_telling_size
    from ckptcheck.config.saved_by_run import saved_configs

    further = saved_configs(checkpoint, [need.found.path for need in job.of("config")])
    configs = [each for each in further if isinstance(each, SavedConfig)]
    if any(_may_read(job, config.path) for config in configs if config.path):
        return job
    tables = [checkpoint.settings, *(config.values for config in configs)]
    saved = {path[-1]: value for table in reversed(tables) for path, value in leaves(table)}
    defaults = {}
    for name in filter(saved.__contains__, job.defaults):
        kind = kind_of(name_of([name]))
        if kind not in ("training", "unknown", "size") or (
            kind != "training" and is_telling_size(name, saved[name], conventions_of(checkpoint))
        ):
            defaults[name] = job.defaults[name].value
    return replace(job, settings={**defaults, **job.settings}) if defaults else job
