"""Is each restored checkpoint whole, and does it fit the same command's data and flags?"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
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
from ckptcheck.commands.launch.data import check_data, skip_data
from ckptcheck.commands.launch.doubts import adjust_severity, resumes
from ckptcheck.commands.launch.model import target_of
from ckptcheck.commands.launch.other_data import check_other_data
from ckptcheck.commands.opening import open_checkpoint
from ckptcheck.compare.data.facts import FieldFact
from ckptcheck.compare.differences import TensorDifference, changed_setting
from ckptcheck.config.options import plain
from ckptcheck.files.suffixes import CHECKPOINT_SUFFIXES
from ckptcheck.jobs.common_flags import ANY_PROGRAM, INERT_FLAGS
from ckptcheck.jobs.facts import AtWord, PartSwitched
from ckptcheck.jobs.job import Job, RequiredPath
from ckptcheck.records.checkpoint import Checkpoint
from ckptcheck.records.errors import CannotCheck, Fault
from ckptcheck.records.facts import Fact
from ckptcheck.records.facts.files import Broken, NeedsClasses, TensorsNotInShards, UnsafePickle
from ckptcheck.records.log import Log
from ckptcheck.records.options import DiffOptions
from ckptcheck.shell.disk import shown
from ckptcheck.shell.words import Word

MAX_COMPARISONS = 200

_RESTORES = ("weights", "resume", "part", "adapter")


class RestoreChecks:
    def __init__(self, options: DiffOptions, log: Log) -> None:
        self._options, self._log = options, log
        self._opened: dict[str, tuple[Checkpoint | None, list[Fact]]] = {}
        self._done: set[object] = set()
        self._compared = 0
        self._reported: set[object] = set()

    def check(self, job: Job, present: Sequence[RequiredPath], earlier: Sequence[Job]) -> None:
        for need in job.needs:
            if need.implicit and need.found.state == "coming":
                self._report(job, need, left_by_earlier(job, need, earlier))
        restores = [need for need in present if need.role in _RESTORES]
        fits = [self._restore(job, need, present) for need in restores]
        for need in present:
            if need.role == "data" and all(fits):
                self._data(job, need, present, restores)
            elif need.role not in _RESTORES:
                self._report(job, need, self._whole(need))

    def open(self, need: RequiredPath) -> Checkpoint | None:
        path = shown(need.found.path)
        if path not in self._opened:
            opened: list[Checkpoint] = []
            key, values = self._options.key, self._options.values
            facts = self._attempt(
                f"what is in {path}", lambda log: opened.append(open_checkpoint(path, key, log, values))
            )
            self._opened[path] = (opened[0] if opened else None, facts)
        return self._opened[path][0]

    def _restore(self, job: Job, need: RequiredPath, present: Sequence[RequiredPath]) -> bool:
        checkpoint, path = self.open(need), shown(need.found.path)
        # A framework loads its own classes.
        is_own = job.trainer is not ANY_PROGRAM
        facts = [f for f in self._opened[path][1] if not (is_own and isinstance(f, NeedsClasses))]
        inputs = tuple(other.found.path for other in present if not other.implicit)
        flags = tuple(
            (o.flag, o.text)
            for o in job.options.given.values()
            if not re.fullmatch(INERT_FLAGS, plain(o.flag))
        )
        if checkpoint is None:
            self._log.check(f"{path} exists")
        elif (key := (path, need.role, inputs, flags, job.command.ranks)) not in self._done:
            self._done.add(key)
            facts += self._compare(job, need, checkpoint, present)
            if need.implicit:
                self._log.check(f"{path}, which {job.trainer.name} would resume without being asked")
                facts = as_leftover(job, need, facts) or overridden_start(job, need, checkpoint) or facts
        self._report(job, need, [unasked(job, need, f) for f in facts] if need.implicit else facts)
        return not any(fact.is_error for fact in facts) and path not in self._reported

    def _compare(
        self, job: Job, need: RequiredPath, checkpoint: Checkpoint, present: Sequence[RequiredPath]
    ) -> list[Fact]:
        self._compared += 1
        if self._compared > MAX_COMPARISONS:
            self._log.skip(
                "restore", "whether the later restores fit", f"the limit is {MAX_COMPARISONS} different ones"
            )
            return []

        def fit(log: Log) -> None:
            ranks = self._options.world_size or job.command.ranks
            options = replace(self._options, resume=resumes(job, need, checkpoint), world_size=ranks)
            target = target_of(job, need, checkpoint, present, self.open, options)
            comparison = check_fit(checkpoint, target, options, log)
            if comparison.errors and comparison.pairings:
                from ckptcheck.commands.offers import offers_for_rows

                log.add(*offers_for_rows(comparison, options))
            else:
                log.add(*comparison.differences)
            if not options.values:
                log.skip("values", "NaN and infinity", "pass --values", matters=False)
            if not target.knows_every_tensor:
                why = "launch builds no model; use ckptcheck diff with its class, or ckptcheck run"
                log.skip(
                    "restore", f"whether {checkpoint.path} has every tensor that the script's model has", why
                )

        facts = self._attempt(f"whether {checkpoint.path} fits the model", fit)
        switched = switched_parts(job, checkpoint) if need.role != "part" else ()
        return [*switched, *(adjust_severity(job, need, fact) for fact in facts)]

    def _whole(self, need: RequiredPath) -> list[Fact]:
        """For a shard or an optimizer's file, which is no model by itself."""
        path, own = shown(need.found.path), Log()
        if ("file", path) in self._done or (need.role == "config" and not need.word.spot.content):
            return []
        self._done.add(("file", path))
        if path.endswith(CHECKPOINT_SUFFIXES):
            try:
                open_checkpoint(path, None, own)
            except Fault as fault:
                own.add(fault.fact)
            except (CannotCheck, OSError):
                pass
        self._log.check(f"{path} is whole" if own.checked else f"{path} exists")
        return [fact for fact in own.facts if isinstance(fact, Broken | TensorsNotInShards | UnsafePickle)]

    def _data(
        self, job: Job, need: RequiredPath, present: Sequence[RequiredPath], restores: Sequence[RequiredPath]
    ) -> None:
        path = shown(need.found.path)
        self._log.check(f"{path} exists")
        model = job.trainer.new_model(job) if job.trainer.new_model else None
        key = ("data", path, str(model.checkpoint.settings if model else None))
        if not job.trainer.encoded_data:
            dealt: list[bool] = []
            facts = self._attempt(
                f"the data in {path}", lambda log: dealt.append(check_other_data(job, need, present, log))
            )
            self._report(job, need, facts)
            if dealt == [False]:
                skip_data(path, shown(restores[0].found.path) if restores else None, self._log)
        elif key not in self._done:
            self._done.add(key)
            self._report(
                job, need, self._attempt(f"the ids in {path}", partial(check_data, job, path, model))
            )

    def _attempt(self, what: str, check: Callable[[Log], object]) -> list[Fact]:
        """Run one check. Whatever stops it leaves the rest of the script to be checked."""
        own = Log()
        try:
            check(own)
        except Fault as fault:
            own.add(fault.fact)
        except (CannotCheck, OSError) as obstacle:
            own.skip("restore", what, str(obstacle))
        self._log.take_coverage(own)
        return own.facts

    def _report(self, job: Job, need: RequiredPath, facts: Sequence[Fact]) -> None:
        for fact in facts:
            if fact.is_error:
                self._reported.add(shown(need.found.path))
            # Other lines repeat a file, and a loop repeats a line with other files.
            cause = _cause(fact)
            places: list[object] = [(cause, fact.path)]
            if isinstance(fact, TensorDifference | FieldFact):
                places.append((cause, need.word.spot))
            if not self._reported.isdisjoint(places):
                continue
            self._reported.update(places)
            unsure = job.command.depends_on if fact.is_error else None
            at = AtWord(_word_at_fault(job, need, fact), is_about_file=True, depends_on=unsure)
            self._log.add(fact.given(at, "warning" if unsure else None))


def _cause(fact: Fact) -> object:
    """Equal for facts that say the same, whichever file they say it of."""
    plain = [
        value for name, value in vars(fact).items() if name != "path" and isinstance(value, str | int | float)
    ]
    return type(fact), fact.keys, tuple(plain), str(changed_setting(fact))


def _word_at_fault(job: Job, need: RequiredPath, fact: Fact) -> Word:
    """The flag whose value has changed, or else the one that names the file."""
    change = changed_setting(fact)
    name = fact.switch if isinstance(fact, PartSwitched) else change and change.setting
    changed = job.options.get(plain(name)) if name and not need.implicit else None
    return changed.word if changed else need.word
