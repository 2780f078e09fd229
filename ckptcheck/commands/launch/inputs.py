"""The inputs of a command that it does not restore: vocabularies, data and other files."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Sequence
from functools import partial
from itertools import combinations

from ckptcheck.commands.launch.data import check_ids, encoded_fields, files_of, label_arrays, scan_command
from ckptcheck.commands.launch.fit_coverage import check_own_config, dry_run_command
from ckptcheck.commands.launch.fresh_model import described_model
from ckptcheck.commands.launch.plain_files import read_code, read_raw_data, read_settings
from ckptcheck.commands.launch.reporter import LaunchReporter
from ckptcheck.commands.launch.yolo_data import check_yolo_data
from ckptcheck.commands.opening import open_checkpoint
from ckptcheck.compare.comparison import Comparison
from ckptcheck.files.paths import is_within
from ckptcheck.files.suffixes import WEIGHT_SUFFIXES
from ckptcheck.files.text import JSON_SUFFIXES
from ckptcheck.formats.datasets.field_names import split_in
from ckptcheck.formats.vocabularies import read_vocabularies
from ckptcheck.frameworks import frameworks
from ckptcheck.jobs.common_flags import EVALUATES, READERS
from ckptcheck.jobs.contents import Content
from ckptcheck.jobs.job import Job, RequiredPath, names_in
from ckptcheck.jobs.trainer import Flag
from ckptcheck.records.dataset import Field
from ckptcheck.records.errors import CannotCheck, Fault
from ckptcheck.records.facts.files import Broken, TensorsNotInShards, UnsafePickle
from ckptcheck.records.log import Log
from ckptcheck.records.roles import roles_in
from ckptcheck.records.source import Source
from ckptcheck.records.vocabulary import Vocabulary
from ckptcheck.records.wording import count, listing
from ckptcheck.shell.disk import shown

_TEXT_SUFFIXES = (*JSON_SUFFIXES, ".csv", ".tsv", ".txt", ".md")
# In the names of flags that bear on what the data may hold.
_LIMIT_WORDS = ("len", "position", "vocab", "template", "skip_invalid", "lang", "task", "truncate")


class InputChecks:
    def __init__(self, reporter: LaunchReporter, content_of: Callable[[str], Content]) -> None:
        self._reporter, self._content_of = reporter, content_of
        self._vocabularies: dict[str, list[Vocabulary]] = {}
        self._done: set[object] = set()
        # The data that has a check of its own, as ids, chats or YOLO's labels.
        self._compared: set[str] = set()
        # The class labels among encoded data, by its path.
        self._arrays: dict[str, list[Field]] = {}

    def check(self, job: Job, present: Sequence[RequiredPath], fit: Comparison | None) -> None:
        """`fit` is the comparison of the model that the job restores."""
        for need in present:
            path = shown(need.found.path)
            if need.role == "vocab" and path not in self._vocabularies:
                self._run(job, need, partial(self._vocabulary, path))
            elif need.role == "file" and self._is_new(path):
                self._run(job, need, partial(self._file, job, need, path))
            elif need.role == "config" and need.word.spot.content:
                self._reporter.log.check_routine(f"that {path} can be read", path)
            elif need.role == "config":
                self._reporter.log.coverage.settle(path)
        named = [need for need in present if need.role == "vocab"]
        for first, second in combinations(named, 2):
            # The two sides of a translation may share most tokens, in any order.
            if roles_in(first.flag) == roles_in(second.flag) and self._is_new((first.path, second.path)):
                self._run(job, second, partial(self._side_by_side, first, second))
        models = [need.found.path for need in present if need.role not in ("data", "config", "file")]
        has_failed = any(shown(path) in self._reporter.failed for path in models)
        for need in (need for need in present if need.role == "data"):
            path = shown(need.found.path)
            if has_failed:
                self._reporter.log.skip("data", path, "the errors above come first", path, matters=False)
            elif self._is_new((path, _model_key(job, models))):
                self._run(job, need, partial(self._data, job, need, present, fit))
        has_data = job.of("data") or any("dataset" in name for name in job.options.given)
        if has_data and not has_failed:
            self._labels(job, present, fit)

    def _labels(self, job: Job, present: Sequence[RequiredPath], fit: Comparison | None) -> None:
        from ckptcheck.commands.launch.label_limits import label_limits
        from ckptcheck.jobs.class_counts import Counted
        from ckptcheck.jobs.label_code import LabelCode, counts_class_folders, data_set_names

        code, needs = LabelCode(job), [need for need in present if need.role == "data"]
        paths = [shown(need.found.path) for need in needs]
        named = list(data_set_names(job))
        arrays = [field for path in paths for field in self._arrays.get(path, ())]
        is_done = not arrays and not self._compared.isdisjoint(paths)
        if is_done or not (needs or named) or not self._reporter.failed.isdisjoint(paths):
            return

        def check(log: Log) -> None:
            kinds: tuple[Counted, ...] = ("classes", "speakers")
            limits = {kind: label_limits(job, kind, paths, fit) for kind in kinds}
            numbers = tuple(limit.head.limit for found in limits.values() for limit in found)
            if (numbers or counts_class_folders(job)) and self._is_new((*paths, numbers, job.code.path)):
                from ckptcheck.commands.launch.labels import JobLabels

                registered = [shown(path) for _, name in named for path in code.paths_of(name)]
                JobLabels(job, code, [*paths, *registered], fit).check(limits, arrays, log)

        first = needs[0] if needs else job.need(named[0][0], Flag("data"))
        where = shown(first.found.path)
        for fact in self._reporter.attempt("data", f"the labels of {first.flag}", where, check):
            # The innermost of the paths that hold it.
            holders = [need for need in needs if is_within(fact.path or "", shown(need.found.path))]
            self._reporter.report(job, max(holders, key=lambda need: len(need.path), default=first), [fact])

    def _is_new(self, key: object) -> bool:
        is_new = key not in self._done
        self._done.add(key)
        return is_new

    def _run(self, job: Job, need: RequiredPath, check: Callable[[Log], None]) -> None:
        path = shown(need.found.path)
        facts = self._reporter.attempt(
            "data" if need.role == "data" else "file", f"what is in {path}", path, check
        )
        self._reporter.report(job, need, facts)

    def _vocabulary(self, path: str, log: Log) -> None:
        self._vocabularies[path] = []
        found = self._vocabularies[path] = read_vocabularies(Source(path))
        for vocabulary in found:
            log.take(vocabulary.remarks)
        log.check(f"the form of {count(len(found), 'vocabulary', 'vocabularies')} in {path}", path)

    def _side_by_side(self, first: RequiredPath, second: RequiredPath, log: Log) -> None:
        from ckptcheck.compare.side_by_side import counterparts, version_differences
        from ckptcheck.compare.vocabularies import changes_between

        ours, theirs = (self._vocabularies[shown(need.found.path)] for need in (first, second))
        for old, new in counterparts(ours, theirs):
            # Two languages may each have a `vocab.txt`.
            if 2 * len(old.ids.keys() & new.ids.keys()) > min(len(old.ids), len(new.ids)):
                log.add(*version_differences(old, new, changes_between(old, new), is_trained=False))
                log.check(f"the tokens of {new.path} against {old.path}")

    def _data(
        self, job: Job, need: RequiredPath, present: Sequence[RequiredPath], fit: Comparison | None, log: Log
    ) -> None:
        path, search = shown(need.found.path), Log()
        if not (os.path.isfile(path) or os.path.isdir(path)):
            raise CannotCheck("it is a pipe or a device")
        fields = encoded_fields(path, search)
        _log_absent_train_split(job, need, log)
        if fields:
            self._compared.add(path)
            arrays = self._arrays[path] = label_arrays(job, fields)
            fields = [field for field in fields if field.name not in {array.name for array in arrays}]
            log.take([*search.facts, *search.skipped])
            new_model = job.trainer.new_model(job) if job.trainer.new_model else None
            if not (new_model or fit):
                new_model = described_model(present)
            check_ids(job, path, fields, new_model, fit, log)
        elif _check_raw_text(job, need, present, log) or check_yolo_data(path, log):
            self._compared.add(path)
            log.coverage.settle(path)
        elif search.has_errors:
            log.add(*search.facts)
        elif self._content_of(need.found.path) == "settings" and not path.endswith(".json"):
            log.skip("data", f"the data that {path} describes", "launch does not know its keys", path)
        else:
            read_raw_data(path, log)
            # Words in a column named for labels are no damaged ids.
            is_text = all(file.lower().endswith(_TEXT_SUFFIXES) for file in files_of(path))
            log.take(() if is_text else search.skipped)

    def _file(self, job: Job, need: RequiredPath, path: str, log: Log) -> None:
        content = self._content_of(need.found.path)
        is_companion = self._reporter.log.coverage.is_settled(path)
        if content in ("checkpoint", "state") or path.endswith(WEIGHT_SUFFIXES):
            _check_intact(job, need, path, content == "checkpoint" and not is_companion, log)
        elif is_companion:
            return
        elif content == "saves":
            log.skip(
                "restore",
                f"the checkpoints in {path}",
                "launch cannot tell if one of them is loaded",
                path,
                command=dry_run_command(job),
            )
        elif content == "vocabulary":
            self._vocabulary(path, log)
        elif content == "settings":
            read_settings(path, log)
        elif content == "code":
            read_code(path, log)
        elif content == "data" and encoded_fields(path, Log()):
            why = "launch cannot tell what they index"
            log.skip("data", f"the ids in {path}", why, path, command=scan_command([path], None))
        elif content == "data":
            read_raw_data(path, log)


def _check_raw_text(job: Job, need: RequiredPath, present: Sequence[RequiredPath], log: Log) -> bool:
    """Whether the job's framework knows how that data is encoded, and it has been checked so."""
    for framework in frameworks():
        if plan := framework.text_plan(job, need):
            from ckptcheck.commands.chats.launching import check_launched_text

            return check_launched_text(job, need, present, plan, log)
    return False


def _log_absent_train_split(job: Job, need: RequiredPath, log: Log) -> None:
    """For a run's only data, in a folder that is divided into splits."""
    path = shown(need.found.path)
    is_reader = re.search(READERS, job.program) or job.options.get(*EVALUATES)
    if is_reader or job.trainer.encoded_data or len(job.of("data")) > 1 or not os.path.isdir(path):
        return
    splits = {split_in(name) for name in names_in(path)} - {""}
    if splits and not any(split.startswith("train") for split in splits):
        log.skip(
            "data", f"the training data in {path}", f"its files are named only for {listing(sorted(splits))}"
        )


def _model_key(job: Job, models: Sequence[str]) -> str:
    """Equal for the rounds of a sweep whose data meets the same limits."""
    lengths = {name: o.text for name, o in job.options.given.items() if any(w in name for w in _LIMIT_WORDS)}
    return str(([] if job.trainer.new_model else models, lengths))


def _check_intact(job: Job, need: RequiredPath, path: str, is_model: bool, log: Log) -> None:
    """For a shard, an optimizer's file or a further model, which the flags do not describe."""
    own = Log()
    try:
        checkpoint = open_checkpoint(path, None, own)
    except Fault as fault:
        own.add(fault.fact)
    except CannotCheck:
        if is_model:
            raise
    else:
        log.check_routine(f"{path} is intact", path)
        if is_model and not check_own_config(checkpoint, log):
            log.skip(
                "restore",
                f"whether the weights of {need.flag} fit their model",
                "launch builds no model for them",
                command=dry_run_command(job),
            )
    log.add(*(fact for fact in own.facts if isinstance(fact, Broken | TensorsNotInShards | UnsafePickle)))
