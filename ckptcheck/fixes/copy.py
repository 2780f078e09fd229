"""Everything that `fix` will write, worked out before the first byte is."""

from __future__ import annotations

import os
from collections.abc import Iterator

from ckptcheck.compare.comparison import Comparison
from ckptcheck.compare.differences import SettingChanged, ShownByRebuild, changed_setting, is_about_rows
from ckptcheck.compare.setting_pairs import compare_settings
from ckptcheck.fixes.edits import Plan
from ckptcheck.fixes.formats import DISTRIBUTED, Form, form_of
from ckptcheck.fixes.moments import plan_moments
from ckptcheck.fixes.request import FixRequest
from ckptcheck.fixes.saved_settings import Updater
from ckptcheck.fixes.sink import File
from ckptcheck.fixes.weights import Copy, weights_file
from ckptcheck.formats.checkpoints import read_checkpoint
from ckptcheck.records.checkpoint import Checkpoint
from ckptcheck.records.errors import CannotCheck, Fault
from ckptcheck.records.findings import Skipped
from ckptcheck.records.settings import SettingChange
from ckptcheck.records.source import Source
from ckptcheck.records.wording import listing

_SHAPING = ("layers", "width", "vocabulary", "labels", "positions", "size")


def copy_files(
    checkpoint: Checkpoint, comparison: Comparison, plan: Plan, form: Form, request: FixRequest
) -> dict[str, File]:
    """By their paths within OUT, where "" is OUT itself. What it changes or refuses is added to the plan."""
    keeps_wrapper = checkpoint.format in (form.format, DISTRIBUTED) and form.format != "safetensors"
    if (
        request.options.resume
        and not form.is_folder
        and ("optimizer" in checkpoint.companions or not keeps_wrapper)
    ):
        advice = "Leave out --resume, or write a copy of the same form as the input"
        plan.refuse(
            "resume-state", "this one file would hold no optimizer state to resume from", advice=advice
        )
    moments = plan_moments(
        checkpoint, plan, resume=request.options.resume, own=keeps_wrapper, beside=form.is_folder
    )
    paths = set(comparison.match.conventions.vocabulary_paths())
    changes = list(_settled_changes(comparison, plan))
    updater = Updater(plan.fitted, paths, checkpoint.folder.path, changes)
    copy = Copy(checkpoint, plan, updater, moments)
    if form.is_folder:
        from ckptcheck.fixes.folder import folder_files

        files = folder_files(copy, form.format, request.fixing.shard_size)
    else:
        files = {"": weights_file(copy, form.format)}
        _tell_of_companions(checkpoint, plan)
    if keeps_wrapper:
        _require_saved_vocabularies(copy, form)
    return files


def accepts(path: str, out: str, comparison: Comparison, plan: Plan, request: FixRequest) -> bool:
    """Whether `fix` would get as far as writing. What the copy loses beyond the tensors joins the plan."""
    if plan.left:
        return False
    try:
        # Read again, since preparing a copy edits the graph.
        checkpoint = read_checkpoint(Source(path), request.options.key)
        copy_files(
            checkpoint,
            comparison,
            plan,
            form_of(checkpoint, out, request.fixing.shard_size is not None),
            request,
        )
    except (CannotCheck, Fault, OSError):
        return False
    return not plan.left


def _settled_changes(comparison: Comparison, plan: Plan) -> Iterator[SettingChange]:
    """The target's settings that the copy's tensors now bear out, where the input's did not."""
    match, target = comparison.match, comparison.match.model
    if not (plan.dropped or any(edit.fresh or edit.rows or edit.formula for edit in plan.edits.values())):
        return
    saved = match.checkpoint.settings if target.saved_settings is None else target.saved_settings
    on_tensors = (
        each for each in comparison.errors if is_about_rows(each) or not isinstance(each, SettingChanged)
    )
    causes = {change.setting for each in on_tensors if (change := changed_setting(each))}
    circumstances = (each for error in comparison.errors for each in error.circumstances)
    causes.update(
        c.setting for each in circumstances if isinstance(each, ShownByRebuild) for c in each.changes
    )
    knows_tensors = target.knows_every_tensor
    was, now = (side.get("architectures") for side in (saved, target.settings))
    is_rebuilt = plan.transfers or any(edit.fresh for edit in plan.edits.values())
    if knows_tensors and was and now and was != now and is_rebuilt:
        yield SettingChange("architectures", "architectures", "family", was, now)
    for change in compare_settings(saved, target.settings).changes:
        is_per_layer = type(change.was) is type(change.now) is list and len(change.was) != len(change.now)
        is_shaping = change.kind in _SHAPING or is_per_layer or (plan.transfers and change.kind == "family")
        if change.setting in causes or (knows_tensors and is_shaping):
            yield change
    if plan.transfers:
        from ckptcheck.fixes.converting import settings_after

        yield from settings_after(plan.transfers, match.checkpoint.settings)


def _tell_of_companions(checkpoint: Checkpoint, plan: Plan) -> None:
    names = [source.name for role, source in checkpoint.companions.items() if role != "index"]
    if names:
        why = f"OUT is one file; to bring them up to date, fix {checkpoint.folder} into a folder"
        plan.skipped.append(Skipped(listing(names), why, "copy"))


def _require_saved_vocabularies(copy: Copy, form: Form) -> None:
    """A stale one would be read back by the user's code, and give the rows their old meaning."""
    checkpoint = copy.checkpoint
    holders = [*checkpoint.files, *(checkpoint.companions.values() if form.is_folder else ())]
    places = {os.path.realpath(source.path) for source in holders}
    for rows, names, _ in copy.plan.fitted:
        old, new = rows.old, rows.new
        if not (old and new) or old.ids == new.ids or os.path.realpath(old.path) not in places:
            continue
        if not any(other and other.ids == old.ids for other in copy.updater.rewritten):
            obstacle = f"the vocabulary inside {old.path} is saved in a form that cannot hold {new.path}"
            copy.plan.refuse(
                "vocab-order", obstacle, names, "End OUT in .safetensors, to keep the weights alone"
            )
