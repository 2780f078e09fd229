"""`fix ADAPTER BASE --merge`: write the base with the adapter merged in."""

from __future__ import annotations

from dataclasses import replace

from ckptcheck.commands.adapters import names_under
from ckptcheck.commands.copies import check_against_own_config, finish_dry_run, tell
from ckptcheck.commands.opening import open_checkpoint
from ckptcheck.commands.writing import write_checked
from ckptcheck.compare.comparison import compare
from ckptcheck.compare.matching import match_tensors
from ckptcheck.files.output import resolve_output
from ckptcheck.fixes.copy import copy_files
from ckptcheck.fixes.folder import with_tokenizer_of
from ckptcheck.fixes.formats import form_of
from ckptcheck.fixes.merging import merge_plan
from ckptcheck.fixes.request import FixRequest
from ckptcheck.frameworks import conventions_of
from ckptcheck.records.checkpoint import Tensor
from ckptcheck.records.errors import CannotCheck
from ckptcheck.records.inputs import note_given
from ckptcheck.records.log import Log
from ckptcheck.records.model import Model
from ckptcheck.records.options import DiffOptions, FixOptions, flags_of
from ckptcheck.records.wording import count, listing


def merge(path: str, target: str, out: str, comparing: DiffOptions, options: FixOptions, log: Log) -> None:
    _require_only_merging(comparing, options)
    opening = Log()
    adapter, base = (open_checkpoint(each, None, opening) for each in (path, target))
    if "adapter_config" not in adapter.companions:
        raise CannotCheck(f"--merge is for an adapter, and {path} has no adapter_config.json")
    if "adapter_config" in base.companions:
        raise CannotCheck(f"--merge needs the adapter's base, and {target} is an adapter too")
    for each in (adapter, base):
        if not each.source.is_local:
            raise CannotCheck(f"fix needs {each.path} on this machine; download it first")
    if any(fact.is_error and fact.rule not in options.ignore for fact in opening.facts):
        log.add(*opening.facts)
        return
    form = form_of(base, out, options.shard_size is not None)
    output = resolve_output(out, is_folder=form.is_folder, force=options.force)
    output.require_outside(path)
    output.require_outside(target)
    note_given(path, target, *adapter.paths, *base.paths)
    output.require_free()
    plan = merge_plan(adapter, base, names_under(adapter, base), options.lora_scale)
    unchanged = compare(match_tensors(conventions_of(base), Model(target)))
    request = FixRequest(target, comparing, options, out)
    files = {} if plan.left else copy_files(base, unchanged, plan, form, request)
    if plan.left:
        log.add(*plan.left)
        log.take_coverage(opening)
        return
    if form.is_folder:
        files = with_tokenizer_of(adapter.folder, files, plan)
    if options.dry_run:
        finish_dry_run(plan, out, opening, log)
        return
    wanted = Model(target, {name: Tensor(edit.shape, edit.dtype) for name, edit in plan.edits.items()})

    def check_copy(copy: str, second: Log) -> None:
        written = open_checkpoint(copy, None, second)
        second.add(*compare(match_tensors(conventions_of(written), wanted)).differences)
        second.check(f"names, shapes and dtypes of {count(len(plan.edits), 'tensor')}")
        if form.is_folder and not second.has_errors:
            check_against_own_config(copy, plan, comparing, second)

    if write_checked(output, files, check_copy, options, log):
        tell(plan, log)


def _require_only_merging(comparing: DiffOptions, options: FixOptions) -> None:
    reshaping = FixOptions(
        renames=options.renames, init=options.init, by_position=options.by_position, fields=options.fields
    )
    words = flags_of(replace(comparing, python=None, model_class=None), reshaping)
    if flags := [word for word in words if word.startswith("--")]:
        raise CannotCheck(
            f"--merge does not take {listing(dict.fromkeys(flags))}; merge, and then fix the copy"
        )
