"""Write a copy of a checkpoint that fits a target: compare, plan, write, and compare again."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace

from ckptcheck.commands.diff import compare, require_sound_options, sides
from ckptcheck.commands.opening import open_checkpoint
from ckptcheck.commands.writing import write_checked, writing_answer
from ckptcheck.fixes.copy import copy_files
from ckptcheck.fixes.edits import Plan
from ckptcheck.fixes.formats import DISTRIBUTED, Form, form_of
from ckptcheck.fixes.growth import Growth, growths, rows_by_table
from ckptcheck.fixes.offers import for_target
from ckptcheck.fixes.plan import make_plan
from ckptcheck.fixes.renames import apply_renames
from ckptcheck.fixes.situation import Situation
from ckptcheck.fixes.staging import require_free, require_outside
from ckptcheck.frameworks import framework_of
from ckptcheck.records.checkpoint import Checkpoint
from ckptcheck.records.errors import CannotCheck
from ckptcheck.records.findings import Finding
from ckptcheck.records.log import Log
from ckptcheck.records.options import DiffOptions, FixOptions, VocabOptions
from ckptcheck.records.source import Source
from ckptcheck.records.target import Target
from ckptcheck.reports.report import Report
from ckptcheck.rules.matching import Match


def fix(checkpoint: str, target: str, out: str, comparison: DiffOptions, options: FixOptions) -> Report:
    return writing_answer(lambda log: _fix(checkpoint, target, out, comparison, options, log), options)


def _fix(path: str, target: str, out: str, comparison: DiffOptions, options: FixOptions, log: Log) -> None:
    require_sound_options(comparison)
    opening = Log()
    checkpoint = open_checkpoint(path, comparison.key, opening, comparison.values)
    if not checkpoint.source.is_local:
        raise CannotCheck(f"fix needs {path} on this machine; download it first")
    if any(f.severity == "error" and f.rule not in options.ignore for f in opening.findings):
        log.add(*opening.findings)
        return
    form = form_of(checkpoint, out, options.shard_size is not None)
    require_outside(out, path)
    inputs = [path, target, *filter(None, (comparison.old_vocab, comparison.base)), *checkpoint.paths]
    require_free(out, inputs, folder=form.is_folder, force=options.force)
    named, stored_as = _renamed(checkpoint, options.renames, log)
    situation, grown = _situation(named, target, comparison, options, opening)
    require_free(out, _sources(situation), folder=form.is_folder, force=options.force)
    plan = make_plan(situation, options, stored_as)
    files = {} if plan.left else copy_files(checkpoint, situation, plan, form, options.shard_size)
    if plan.left:
        log.add(*_left(situation, plan, target, out, options))
        log.checked += opening.checked
        log.skipped += opening.skipped
        return
    if options.dry_run:
        _tell(plan, log)
        log.checked += opening.checked
        log.skip(f"the check of {out}", "--dry-run wrote nothing")
        return
    key = _key_in_copy(checkpoint, comparison, form)

    def check_copy(copy: str, second: Log) -> None:
        if grown is not None:
            _check_data(copy, key, target, {**options.fields, **{g.field: g.table for g in grown}}, second)
            return
        # What --allow excused now has the target's shape, so it is judged like the rest.
        strict = replace(comparison, key=key, allow=())
        written = open_checkpoint(copy, key, second, strict.values)
        # A folder of vocabularies may hold the input, which would now pass for the model.
        is_reused = situation.target.kind == "vocabulary"
        judged, model = (written, situation.target) if is_reused else sides(written, target, strict, second)
        compare(judged, model, strict, second)

    if write_checked(out, files, check_copy, options, log):
        _tell(plan, log)


def _sources(situation: Situation) -> Iterator[str]:
    """The inputs that only the comparison has found."""
    yield from situation.target.paths
    yield from (pairing.old.path for pairing in situation.pairings if pairing.old)


def _renamed(
    checkpoint: Checkpoint, patterns: Mapping[str, str], log: Log
) -> tuple[Checkpoint, dict[str, str]]:
    """The checkpoint as `--rename` makes it, and the stored name of each of its tensors."""
    if not patterns:
        return checkpoint, {}
    names, idle = apply_renames(checkpoint.tensors, patterns)
    log.add(*(Finding("renamed-keys", "note", f"--rename {pattern} changes no name") for pattern in idle))
    tensors = {names[name]: tensor for name, tensor in checkpoint.tensors.items()}
    fitted = {names.get(name, name): mark for name, mark in checkpoint.fitted.items()}
    return replace(checkpoint, tensors=tensors, fitted=fitted), {new: old for old, new in names.items()}


def _situation(
    checkpoint: Checkpoint, target: str, comparison: DiffOptions, options: FixOptions, log: Log
) -> tuple[Situation, list[Growth] | None]:
    """With the tables that must grow, where the target is encoded data."""
    source = Source(target)
    if options.fields or (source.is_file() and _holds_ids(source)):
        return _against_data(checkpoint, target, comparison, options, log)
    before = len(log.checked)
    judged, loaded = sides(checkpoint, target, comparison, log)
    if judged is not checkpoint:
        raise CannotCheck(f"{target} concerns the adapter's base; merge the two, and fix that")
    framework, match, pairings = compare(checkpoint, loaded, comparison, log)
    if len(log.checked) == before and not log.has_errors:
        raise CannotCheck(f"nothing in {target} could be set against {checkpoint.path}")
    is_settled = loaded.kind == "vocabulary" and not (log.has_errors or options.renames or comparison.allow)
    if is_settled and source.is_dir() and any(map(_holds_ids, source.children())):
        # The vocabularies fit, so only the data beside them can ask for a change.
        return _against_data(checkpoint, target, comparison, options, log)
    return Situation(framework, match, pairings, loaded, comparison, log.findings), None


def _holds_ids(source: Source) -> bool:
    """By its ending, since looking inside would import numpy for every target."""
    return source.name.endswith((".npy", ".h5", ".hdf5", ".arrow", ".parquet"))


def _against_data(
    checkpoint: Checkpoint, target: str, comparison: DiffOptions, options: FixOptions, log: Log
) -> tuple[Situation, list[Growth]]:
    _check_data(checkpoint.path, comparison.key, target, options.fields, log)
    framework, match = framework_of(checkpoint), Match(checkpoint.tensors, {})
    grown = growths(log.findings, framework, options.fields)
    data = Target(target, "data")
    return Situation(framework, match, [], data, comparison, log.findings, rows_by_table(grown)), grown


def _check_data(path: str, key: str | None, data: str, fields: Mapping[str, str], log: Log) -> None:
    from ckptcheck.commands.vocab import vocab

    report = vocab([data], VocabOptions(checkpoint=path, key=key, fields=fields))
    log.add(*report.findings)
    log.take(report.skipped)
    log.checked += report.checked
    log.stopped_early |= report.stopped_early
    if report.reason:
        raise CannotCheck(report.reason)


def _key_in_copy(checkpoint: Checkpoint, comparison: DiffOptions, form: Form) -> str | None:
    """Another format holds the chosen weights alone."""
    stays = form.format == ("torch-zip" if checkpoint.format == DISTRIBUTED else checkpoint.format)
    return comparison.key if stays else None


def _left(situation: Situation, plan: Plan, target: str, out: str, options: FixOptions) -> list[Finding]:
    """What stops the copy, with the command that gets past it where more flags would."""
    offered = dict(zip(map(id, situation.findings), for_target(situation, target, options, out), strict=True))
    is_found = all(id(finding) in offered for finding in plan.left) and not situation.rows_for_data
    return [offered[id(finding)] for finding in plan.left] if is_found else plan.left


def _tell(plan: Plan, log: Log) -> None:
    log.findings[:0] = plan.notes or [
        Finding("renamed-keys", "note", "nothing needs to change (safe)", data={"lossy": False})
    ]
    log.skipped += plan.skipped
