"""Write a copy of a checkpoint that fits a target: compare, plan, write, and compare again."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from ckptcheck.commands.comparing import check_fit, log_what_the_target_lacks
from ckptcheck.commands.copies import (
    account_for_growth,
    check_against_own_config,
    finish_dry_run,
    offer_proof,
    tell,
)
from ckptcheck.commands.diff import require_sound_options, sides
from ckptcheck.commands.offers import with_offers
from ckptcheck.commands.opening import open_checkpoint
from ckptcheck.commands.writing import write_checked, writing_answer
from ckptcheck.compare.comparison import Comparison, compare
from ckptcheck.compare.matching import match_tensors
from ckptcheck.files.output import resolve_output
from ckptcheck.fixes.copy import copy_files
from ckptcheck.fixes.formats import DISTRIBUTED, Form, form_of
from ckptcheck.fixes.growth import growths
from ckptcheck.fixes.plan import make_plan
from ckptcheck.fixes.renames import renamed_checkpoint
from ckptcheck.fixes.request import FixRequest
from ckptcheck.frameworks import conventions_of
from ckptcheck.records.checkpoint import Checkpoint
from ckptcheck.records.errors import CannotCheck
from ckptcheck.records.facts.edits import PlanStep
from ckptcheck.records.inputs import note_given
from ckptcheck.records.log import Log
from ckptcheck.records.model import Model
from ckptcheck.records.options import DiffOptions, FixOptions, VocabOptions
from ckptcheck.records.source import Source
from ckptcheck.reports.report import Report


def fix(checkpoint: str, target: str, out: str, comparing: DiffOptions, options: FixOptions) -> Report:
    if options.merge:
        from ckptcheck.commands.merge import merge

        return writing_answer(lambda log: merge(checkpoint, target, out, comparing, options, log), options)
    return writing_answer(lambda log: _fix(checkpoint, target, out, comparing, options, log), options)


def _fix(path: str, target: str, out: str, comparing: DiffOptions, options: FixOptions, log: Log) -> None:
    require_sound_options(comparing)
    opening = Log()
    checkpoint = open_checkpoint(path, comparing.key, opening, comparing.values)
    if not checkpoint.source.is_local:
        raise CannotCheck(f"fix needs {path} on this machine; download it first")
    if any(fact.is_error and fact.rule not in options.ignore for fact in opening.facts):
        log.add(*opening.facts)
        return
    form = form_of(checkpoint, out, options.shard_size is not None)
    output = resolve_output(out, is_folder=form.is_folder, force=options.force)
    output.require_outside(path)
    note_given(path, target, *filter(None, (comparing.old_vocab, comparing.base)), *checkpoint.paths)
    output.require_free()
    named, stored_as = _renamed(checkpoint, options.renames, log)
    request = FixRequest(target, comparing, options, out, stored_as)
    comparison, is_for_data = _compared(named, request, opening)
    note_given(*comparison.match.model.paths, *(p.old.path for p in comparison.pairings if p.old))
    output.require_free()
    plan = make_plan(comparison, options, stored_as)
    files = {} if plan.left else copy_files(checkpoint, comparison, plan, form, request)
    if plan.left:
        # With the command that gets past them, where more flags would.
        log.add(*(plan.left if is_for_data else with_offers(plan.left, comparison, request)))
        log.take_coverage(opening)
        return
    if options.dry_run:
        finish_dry_run(plan, out, opening, log)
        return
    # What --allow excused now has the target's shape, so it is judged like the rest.
    strict = replace(comparing, key=_key_in_copy(checkpoint, comparing, form), allow=())

    def check_copy(copy: str, second: Log) -> None:
        if is_for_data:
            grown = growths(comparison.differences, comparison.match.conventions, options.fields)
            fields = {**options.fields, **{growth.field: growth.table for growth in grown}}
            if checked := _check_data(copy, strict.key, target, fields, second):
                account_for_growth({growth.table for growth in grown}, checked, plan, second)
        else:
            _check_against_target(copy, target, comparison.match.model, strict, second)
        if form.is_folder and not second.has_errors:
            check_against_own_config(copy, plan, strict, second)

    if write_checked(output, files, check_copy, options, log):
        offer_proof(plan, comparison.match, request)
        tell(plan, log)


def _check_against_target(copy: str, target: str, model: Model, options: DiffOptions, log: Log) -> None:
    written = open_checkpoint(copy, options.key, log, options.values)
    # A folder of vocabularies may hold the input, which would now pass for the model.
    if not model.is_only_vocabularies:
        written, model = sides(written, target, options, log)
    comparison = check_fit(written, model, options, log)
    log.add(*comparison.differences)
    log_what_the_target_lacks(comparison, log)


def _renamed(
    checkpoint: Checkpoint, patterns: Mapping[str, str], log: Log
) -> tuple[Checkpoint, dict[str, str]]:
    """The checkpoint as `--rename` makes it, and the stored name of each of its tensors."""
    if not patterns:
        return checkpoint, {}
    renamed, stored_as, idle = renamed_checkpoint(checkpoint, patterns)
    log.add(
        *(
            PlanStep(None, "renamed-keys", f"--rename {pattern} changes no name", severity="note")
            for pattern in idle
        )
    )
    return renamed, stored_as


def _compared(checkpoint: Checkpoint, request: FixRequest, log: Log) -> tuple[Comparison, bool]:
    """With all the facts of `log` among its differences. Also says whether the target is encoded data."""
    source, options = Source(request.target), request.options
    is_data = bool(request.fixing.fields) or (source.is_file() and _holds_ids(source))
    if not is_data:
        before = len(log.checked)
        judged, model = sides(checkpoint, request.target, options, log)
        if judged is not checkpoint:
            raise CannotCheck(
                f"{source} concerns the adapter's base; merge the two with fix --merge, and fix that"
            )
        comparison = check_fit(checkpoint, model, options, log)
        log.add(*comparison.differences)
        if len(log.checked) == before and not log.has_errors:
            raise CannotCheck(f"nothing in {source} could be compared with {checkpoint.path}")
        is_settled = model.is_only_vocabularies and not (
            log.has_errors or request.fixing.renames or options.allow
        )
        # Where the vocabularies fit, only the data beside them can ask for a change.
        is_data = is_settled and source.is_dir() and any(map(_holds_ids, source.children()))
    if is_data:
        _check_data(checkpoint.path, options.key, request.target, request.fixing.fields, log)
        comparison = compare(match_tensors(conventions_of(checkpoint), Model(request.target)))
    return replace(comparison, differences=log.facts), is_data


def _holds_ids(source: Source) -> bool:
    """By its ending, since looking inside would import numpy for every target."""
    return source.name.endswith((".npy", ".h5", ".hdf5", ".arrow", ".parquet"))


def _check_data(
    path: str, key: str | None, data: str, fields: Mapping[str, str], log: Log
) -> Comparison | None:
    from ckptcheck.commands.vocab import check_vocab

    return check_vocab([data], VocabOptions(checkpoint=path, key=key, fields=fields), log)


def _key_in_copy(checkpoint: Checkpoint, comparing: DiffOptions, form: Form) -> str | None:
    """Another format holds the chosen weights alone."""
    stays = form.format == ("torch-zip" if checkpoint.format == DISTRIBUTED else checkpoint.format)
    return comparing.key if stays else None
