"""Is each restored checkpoint intact, and does it fit the same command's data and flags?"""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from ckptcheck.commands.comparing import check_fit
from ckptcheck.commands.launch.auto_resume import (
    as_leftover,
    left_by_earlier,
    overridden_start,
    switched_parts,
    unasked,
)
from ckptcheck.commands.launch.doubts import adjust_severity, resumes
from ckptcheck.commands.launch.fit_coverage import log_what_was_met
from ckptcheck.commands.launch.model import target_of
from ckptcheck.commands.launch.reporter import LaunchReporter
from ckptcheck.commands.opening import open_checkpoint
from ckptcheck.compare.comparison import Comparison
from ckptcheck.config.options import plain
from ckptcheck.config.setting_names import kind_of, name_of
from ckptcheck.jobs.common_flags import ANY_PROGRAM, INERT_FLAGS
from ckptcheck.jobs.job import Job, RequiredPath
from ckptcheck.records.checkpoint import Checkpoint
from ckptcheck.records.facts import Fact
from ckptcheck.records.facts.files import NeedsClasses
from ckptcheck.records.log import Log
from ckptcheck.records.options import DiffOptions
from ckptcheck.records.settings import leaves
from ckptcheck.shell.disk import shown

MAX_COMPARISONS = 200

_RESTORES = ("weights", "resume", "part", "adapter")


class RestoreChecks:
    def __init__(self, options: DiffOptions, reporter: LaunchReporter) -> None:
        self._options, self._reporter, self._log = options, reporter, reporter.log
        self._opened: dict[str, tuple[Checkpoint | None, list[Fact]]] = {}
        self._comparisons: dict[object, Comparison | None] = {}

    def check(self, job: Job, present: Sequence[RequiredPath], earlier: Sequence[Job]) -> Comparison | None:
        """Returns the comparison of the model that the job's data goes into."""
        for need in job.needs:
            if need.implicit and need.found.state == "coming":
                self._reporter.report(job, need, left_by_earlier(job, need, earlier))
        fits = [(need, self._restore(job, need, present)) for need in present if need.role in _RESTORES]
        return next((fit for need, fit in fits if fit and need.role in ("weights", "resume")), None)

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

    def _restore(self, job: Job, need: RequiredPath, present: Sequence[RequiredPath]) -> Comparison | None:
        checkpoint, path = self.open(need), shown(need.found.path)
        judged = (_as_its_loader_sees(job, need, checkpoint, fact) for fact in self._opened[path][1])
        facts = [fact for fact in judged if fact]
        inputs = tuple(other.found.path for other in present if not other.implicit)
        flags = tuple(
            (o.flag, o.text)
            for o in job.options.given.values()
            if not re.fullmatch(INERT_FLAGS, plain(o.flag))
        )
        key = (path, need.role, inputs, flags, job.command.ranks, job.code.path)
        refusal = job.trainer.refusal(job, need, checkpoint) if checkpoint and job.trainer.refusal else None
        refusals = [refusal] if refusal else self._check_tuning(job, need, checkpoint, present)
        if checkpoint is None or refusals:
            self._log.check_routine(f"{path} exists", path)
            facts += refusals
        elif key not in self._comparisons:
            facts += self._compare(job, need, checkpoint, present, key)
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

    def _compare(
        self,
        job: Job,
        need: RequiredPath,
        checkpoint: Checkpoint,
        present: Sequence[RequiredPath],
        key: object,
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
            target = target_of(_with_defaults(job, checkpoint), need, checkpoint, present, self.open, options)
            comparison = self._comparisons[key] = check_fit(checkpoint, target, options, log)
            if comparison.errors and comparison.pairings:
                from ckptcheck.commands.offers import offers_for_rows

                log.add(*offers_for_rows(comparison, options))
            else:
                log.add(*comparison.differences)
            if not options.values:
                log.skip("values", "NaN and infinity", "pass --values", matters=False)
            log_what_was_met(job, need, comparison, log)
            log.coverage.settle(path)

        facts = self._reporter.attempt("restore", f"whether {checkpoint.path} fits the model", path, fit)
        switched = switched_parts(job, checkpoint) if need.role != "part" else ()
        return [*switched, *(adjust_severity(job, need, fact) for fact in facts)]


def _as_its_loader_sees(
    job: Job, need: RequiredPath, checkpoint: Checkpoint | None, fact: Fact
) -> Fact | None:
    if not isinstance(fact, NeedsClasses) or job.trainer is ANY_PROGRAM:
        return fact
    judge = job.trainer.judge_classes
    # Otherwise a framework loads its own classes.
    return judge(job, need, checkpoint, fact) if judge and checkpoint else None


def _with_defaults(job: Job, checkpoint: Checkpoint) -> Job:
    """With the defaults of its code for those settings of the model that the checkpoint saved."""
    if job.code.reads_saved_settings:
        return job
    saved = {path[-1] for path, _ in leaves(checkpoint.settings)} if job.defaults else set()
    defaults = {
        name: option.value
        for name, option in job.defaults.items()
        if name in saved and kind_of(name_of([name])) not in ("training", "unknown", "size")
    }
    return replace(job, settings={**defaults, **job.settings}) if defaults else job
