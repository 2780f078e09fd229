"""Everything that `fix` will write, worked out before the first byte is."""

from __future__ import annotations

import os
from collections.abc import Iterator

from ckptcheck.fixes.edits import Plan
from ckptcheck.fixes.formats import DISTRIBUTED, Form
from ckptcheck.fixes.moments import plan_moments
from ckptcheck.fixes.saved_settings import Updater
from ckptcheck.fixes.sink import File
from ckptcheck.fixes.situation import Situation
from ckptcheck.fixes.weights import Copy, weights_file
from ckptcheck.records.checkpoint import Checkpoint
from ckptcheck.records.findings import Skipped
from ckptcheck.records.wording import listing
from ckptcheck.rules.settings_pairs import Change, compare_settings

_SHAPING = ("layers", "width", "vocabulary", "labels", "positions", "size")


def copy_files(
    checkpoint: Checkpoint, situation: Situation, plan: Plan, form: Form, shard_size: int | None
) -> dict[str, File]:
    """By their paths within OUT, where "" is OUT itself. What it changes or refuses is added to the plan."""
    keeps_wrapper = checkpoint.format in (form.format, DISTRIBUTED) and form.format != "safetensors"
    moments = plan_moments(checkpoint, plan, situation, own=keeps_wrapper, beside=form.is_folder)
    paths = set(situation.framework.vocabulary_paths())
    updater = Updater(plan.fitted, paths, checkpoint.folder.path, list(_settled_changes(situation, plan)))
    copy = Copy(checkpoint, plan, updater, moments)
    if form.is_folder:
        from ckptcheck.fixes.folder import folder_files

        files = folder_files(copy, form.format, shard_size)
    else:
        files = {"": weights_file(copy, form.format)}
        _tell_of_companions(checkpoint, plan)
    if keeps_wrapper:
        _require_saved_vocabularies(copy, form)
    return files


def _settled_changes(situation: Situation, plan: Plan) -> Iterator[Change]:
    """The target's settings that the copy's tensors now bear out, where the input's did not."""
    target = situation.target
    if not (plan.dropped or any(edit.fresh or edit.rows for edit in plan.edits.values())):
        return
    saved = situation.checkpoint.settings if target.saved_settings is None else target.saved_settings
    causes = {
        finding.data.get("setting") for finding in situation.errors if finding.rule != "setting-changed"
    }
    knows_tensors = target.tensors is not None and not target.partial
    was, now = (side.get("architectures") for side in (saved, target.settings))
    if knows_tensors and was and now and was != now and any(edit.fresh for edit in plan.edits.values()):
        yield Change("architectures", "architectures", "family", was, now)
    for change in compare_settings(saved, target.settings).changes:
        is_per_layer = type(change.was) is type(change.now) is list and len(change.was) != len(change.now)
        if change.setting in causes or (knows_tensors and (change.kind in _SHAPING or is_per_layer)):
            yield change


def _tell_of_companions(checkpoint: Checkpoint, plan: Plan) -> None:
    names = [source.name for role, source in checkpoint.companions.items() if role != "index"]
    if names:
        why = f"OUT is one file; to bring them up to date, fix {checkpoint.folder} into a folder"
        plan.skipped.append(Skipped(listing(names), why))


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
