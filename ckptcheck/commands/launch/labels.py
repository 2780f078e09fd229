"""The class labels and speaker ids in a job's data, against the numbers that the job allows for."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

from ckptcheck.commands.class_labels import mask_reading, without_strays
from ckptcheck.commands.fields import check_fields
from ckptcheck.commands.launch.fit_coverage import dry_run_command
from ckptcheck.commands.launch.label_limits import LabelLimit
from ckptcheck.commands.launch.label_search import find_job_labels
from ckptcheck.compare.comparison import Comparison
from ckptcheck.compare.data.class_labels import splits_renumbered
from ckptcheck.compare.data.facts import (
    BinaryMasks,
    ClassCountDiffers,
    LabelsOutOfRange,
    LabelsRenumbered,
    NoBackgroundClass,
    StrayFolders,
)
from ckptcheck.compare.data.limits import FieldLimits
from ckptcheck.formats.datasets.field_names import family
from ckptcheck.formats.labels import masks
from ckptcheck.formats.labels.column_names import names_speakers
from ckptcheck.formats.labels.folders import TooMuchToSearch
from ckptcheck.formats.labels.rows import ListShard, values_of
from ckptcheck.jobs.class_counts import Counted, ignored_label, settings_in, stated_names
from ckptcheck.jobs.contents import files_below
from ckptcheck.jobs.job import Job
from ckptcheck.jobs.label_code import LabelCode
from ckptcheck.records.dataset import Field, Limit
from ckptcheck.records.facts import Fact
from ckptcheck.records.log import Log
from ckptcheck.records.options import VocabOptions
from ckptcheck.records.roles import words
from ckptcheck.records.source import Source
from ckptcheck.records.wording import command, count, listing, path_word

# Each must be decoded. A wrong numbering shows in almost any of them.
MAX_MASKS = 300
MAX_YOLO_FILES = 50_000

_REDUCES = ("reduce_zero_label", "do_reduce_labels", "reduce_labels")
# Programs that make outputs, and need no labels.
_UNLABELLED = r"infer|predict|generate|sample|decode|export|demo|serve|detect$"
_BACKGROUND = re.compile(r"_*(background|bg)_*", re.I)


class JobLabels:
    def __init__(self, job: Job, code: LabelCode, paths: Sequence[str], fit: Comparison | None) -> None:
        self._job, self._code, self._paths, self._fit = job, code, paths, fit
        self._is_guess = False

    def check(self, limits: dict[Counted, list[LabelLimit]], arrays: list[Field], log: Log) -> None:
        """`arrays` are the labels that were found among encoded data. They spare the search."""
        try:
            fields, self._is_guess = (
                (arrays, False) if arrays else find_job_labels(self._job, self._paths, log)
            )
        except TooMuchToSearch as obstacle:
            for found in filter(None, limits.values()):
                scan = self._scan(self._paths, "*", found[0].head.limit)
                log.skip("data", f"the labels in {listing(self._paths)}", str(obstacle), command=scan)
            return
        for counted, found in limits.items():
            own = [field for field in fields if _counted_by(field, limits) == counted]
            own = self._without_strays(own, found, log)
            if own and found:
                self._check_choices(self._chosen(own), found, log)
            elif own:
                log.add(*splits_renumbered(own) if self._code.counts_folders else ())
            elif found and not (found[0].is_listed or log.has_errors):
                self._log_not_found(counted, found[0].head.limit, log)

    def _without_strays(self, fields: list[Field], limits: Sequence[LabelLimit], log: Log) -> list[Field]:
        limit = limits[-1].head.limit if limits else None
        for field in fields:
            if field.label_format == "folders":
                _open_an_example(field.shards[0].path)
        kept, strays = without_strays(fields, limit)
        if not (self._code.skips_hidden_folders or stated_names(self._job)):
            is_sure = self._code.counts_folders
            log.add(
                *(replace(fact, severity="error") if is_sure and _stops(fact) else fact for fact in strays)
            )
        return kept

    def _chosen(self, fields: Sequence[Field]) -> dict[str, list[Field]]:
        """By name. Of several columns, a flag such as `--task_name pos` may pick one."""
        named: dict[str, list[Field]] = {}
        for field in fields:
            named.setdefault(field.name if field.shards[0].column else family(field.name), []).append(field)
        values = {option.text for option in (*self._job.options.given.values(), *self._job.defaults.values())}
        picked = [name for name in named if name in values] or [
            n for n in named if values & set(words(n)[:1])
        ]
        return {name: named[name] for name in picked or named}

    def _check_choices(self, named: dict[str, list[Field]], limits: Sequence[LabelLimit], log: Log) -> None:
        """With several columns or counts, only what holds for every pairing is an answer."""
        tried = [self._against(fields, limit) for limit in reversed(limits) for fields in named.values()]
        faulty = [own for own in tried if any(fact.severity != "note" for fact in own.facts)]
        if faulty and len(faulty) < len(tried):
            what = f"{listing(named)} against {listing(limit.head.limit.origin for limit in limits)}"
            why = "only some of them fit, and launch cannot tell which go together"
            log.skip("data", what, why, command=dry_run_command(self._job))
            return
        for own in faulty[:1] or tried[: len(named)]:
            log.take_coverage(own)
            log.add(*own.facts)

    def _against(self, fields: list[Field], limit: LabelLimit) -> Log:
        own, log = Log(), Log()
        kind, (rows, origin) = fields[0].label_format, limit.head.limit
        what = f"{fields[0].name} in {listing(field.shards[0].path for field in fields)}"
        if rows == 1 and kind in ("masks", "csv"):
            log.skip("data", what, f"{origin} is one output, whose targets need be no ids", matters=False)
        elif limit.is_listed and kind in ("masks", "coco"):
            log.skip("data", what, f"{origin} may leave out a background", matters=False)
        elif not (kind == "coco" and self._check_categories(fields, limit, log)):
            ignored = ignored_label(self._job)
            limits = FieldLimits((), (), None, (), counted=limit.head, ignored=ignored)
            check_fields(self._as_read(fields, limit.head.limit, ignored, log), limits, VocabOptions(), own)
            log.skipped += own.skipped
            if own.checked:
                log.check(f"{what} against {origin}")
            for fact in own.facts:
                self._weigh(fact, limit, log)
        return log

    def _as_read(self, fields: list[Field], limit: Limit, ignored: int | None, log: Log) -> list[Field]:
        """As the job's loader takes them, and no more of them than is quick."""
        conventions = self._fit.match.conventions if self._fit else None
        reading = mask_reading(conventions.checkpoint) if conventions else masks.MaskReading()
        if ignored is not None and ignored >= limit.rows:
            reading = reading._replace(ignored=ignored)
        if any(name in _REDUCES and value is True for name, value in settings_in(self._job)):
            reading = reading._replace(reduces=True)
        most = {"masks": MAX_MASKS, "yolo": MAX_YOLO_FILES}
        taken, cut = [], []
        for field in fields:
            if field.label_format in most:
                (shard,), share = field.shards, max(1, most[field.label_format] // len(fields))
                chunks = [chunk for chunk in shard.chunks if (chunk.first or 0) < share]
                cut += [shard.path] if len(chunks) < len(shard.chunks) else []
                field = replace(field, shards=(replace(shard, chunks=chunks),))
            taken.append(masks.read_as(field, reading) if field.label_format == "masks" else field)
        if cut:
            scan = self._scan(cut, fields[0].name, limit._replace(rows=limit.rows + reading.reduces))
            log.skip("data", f"most labels in {listing(cut)}", "only the first files were read", command=scan)
        return taken

    def _check_categories(self, fields: Sequence[Field], limit: LabelLimit, log: Log) -> bool:
        """Detectors renumber COCO's categories. False where this one seems to take the ids as they are."""
        first = self._code.first_category(limit.setting)
        field = max(fields, key=lambda field: len(values_of(field)))
        path, used, (rows, origin) = field.shards[0].path, values_of(field), limit.head.limit
        known = field.classes.tokens if field.classes else {}
        listed = stated_names(self._job)
        # A config that lists its classes leaves out the other categories.
        names = listed.items if listed else [known.get(index, "") for index in used]
        number = sum(not _BACKGROUND.fullmatch(name) for name in names)
        if first == 1 and number >= rows:
            fact = NoBackgroundClass(path, field.name, number, limit.head.limit)
            log.add(replace(fact, severity="warning") if self._is_guess else fact)
        elif number > rows:
            log.add(ClassCountDiffers(path, field.name, number, limit.head.limit, False, severity="warning"))
        elif first is None and max(used, default=0) >= rows:
            reads_ids = any(field.name in module.texts for module in self._code.modules)
            if reads_ids and not self._code.may_renumber("classes"):
                return False
            self._log_may_renumber(f"{field.name} in {path}", max(used), limit.head.limit, log)
            return True
        log.check(f"the {count(number, 'category', 'categories')} of {path} against {origin}")
        return True

    def _weigh(self, fact: Fact, limit: LabelLimit, log: Log) -> None:
        """An error needs the loader's own code, with no sign that it changes the labels."""
        code, rows = self._code, limit.head.limit.rows
        is_sure = not (self._is_guess or self._job.command.depends_on)
        if isinstance(fact, ClassCountDiffers):
            stops = is_sure and code.reads_files and not limit.is_listed
            log.add(
                replace(fact, severity="note" if fact.classes < rows else "error" if stops else "warning")
            )
        elif isinstance(fact, LabelsOutOfRange) and fact.scanned.field.label_format == "folders":
            field = fact.scanned.field
            if code.counts_folders or fact.largest < 2 * rows:
                log.add(fact if code.counts_folders and is_sure else replace(fact, severity="warning"))
            else:
                why = f"there are {fact.largest + 1}, too many to be the classes"
                run = dry_run_command(self._job)
                log.skip("data", f"the folders in {field.shards[0].path}", why, command=run)
        elif isinstance(fact, LabelsOutOfRange):
            self._weigh_ids(fact, limit.head.limit, is_sure, log)
        elif isinstance(fact, LabelsRenumbered):
            log.add(replace(fact, severity="warning"))
        elif not (isinstance(fact, BinaryMasks) and code.may_renumber("masks")):
            log.add(fact)

    def _weigh_ids(self, fact: LabelsOutOfRange, limit: Limit, is_sure: bool, log: Log) -> None:
        field = fact.scanned.field
        are_masks = field.label_format == "masks"
        may_renumber = self._code.may_renumber(
            "masks" if are_masks else "speakers" if names_speakers(field.name) else "classes"
        )
        # Classes may be merged in masks. Elsewhere, more of them than the count fit under no numbering.
        if may_renumber and (are_masks or len(values_of(field)) <= limit.rows):
            self._log_may_renumber(f"{field.name} in {field.shards[0].path}", fact.largest, limit, log)
        elif is_sure and self._code.reads_files and not may_renumber:
            log.add(fact)
        else:
            log.add(replace(fact, severity="warning"))

    def _log_may_renumber(self, what: str, largest: int, limit: Limit, log: Log) -> None:
        found = f"the ids go up to {largest}, and {limit.origin} allows 0 to {limit.rows - 1}"
        why = f"{found}; the loader may renumber them"
        log.skip("data", what, why, command=dry_run_command(self._job))

    def _log_not_found(self, counted: Counted, limit: Limit, log: Log) -> None:
        if re.search(_UNLABELLED, self._job.program):
            return
        what = f"the {'labels' if counted == 'classes' else 'speaker ids'} against {limit.origin}"
        where = listing(self._paths) or "the paths that the command names"
        run = dry_run_command(self._job)
        advice = "" if run else f"; pass their file to vocab, with --field NAME={limit.rows}"
        log.skip("data", what, f"none were found in {where}{advice}", command=run)

    def _scan(self, paths: Sequence[str], name: str, limit: Limit) -> str:
        return command("ckptcheck", "vocab", *map(path_word, paths), "--field", f"{name}={limit.rows}")


def _counted_by(field: Field, limits: dict[Counted, list[LabelLimit]]) -> Counted:
    """A column with no name goes with the only count."""
    counts = [counted for counted, found in limits.items() if found]
    if len(counts) == 1 and isinstance(field.shards[0], ListShard) and not names_speakers(field.name):
        return counts[0]
    return "speakers" if names_speakers(field.name) else "classes"


def _open_an_example(folder: str) -> None:
    """A lock knows only some of the folders, so there this raises what makes them a gap."""
    for path in islice(files_below(folder), 1):
        Source(path).open().close()


def _stops(fact: StrayFolders) -> bool:
    return fact.limit is not None and fact.folders > fact.limit.rows
