"""Turn what a comparison found into edits, and say what no edit can fix."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from ckptcheck.compare.comparison import Comparison
from ckptcheck.compare.data.facts import IdsOutOfRange
from ckptcheck.compare.differences import (
    Absent,
    Converted,
    LeftOver,
    Recast,
    Renamed,
    Reshaped,
    Resized,
    is_about_rows,
)
from ckptcheck.compare.matching import Match
from ckptcheck.compare.names import modules
from ckptcheck.compare.resume.facts import MomentsOfAllowed
from ckptcheck.compare.special_ids import SpecialIdDiffers
from ckptcheck.fixes.edits import TENSORS_DROPPED, TENSORS_ROUNDED, TENSORS_UNTRAINED, Edit, Fitted, Plan
from ckptcheck.fixes.fitting import RowPlanner
from ckptcheck.fixes.growth import growths
from ckptcheck.fixes.kept_layers import spoiled_layers
from ckptcheck.fixes.rows import RowMap
from ckptcheck.formats.vocabularies.labels import labels_of
from ckptcheck.frameworks import conventions_of
from ckptcheck.records.checkpoint import ITEM_BYTES, READABLE_LAYOUTS, Tensor
from ckptcheck.records.facts import Fact
from ckptcheck.records.options import FixOptions
from ckptcheck.records.wording import count, listing


class _Cast(NamedTuple):
    was: str
    now: str


def make_plan(
    comparison: Comparison, options: FixOptions, stored_as: Mapping[str, str] | None = None
) -> Plan:
    """`stored_as` gives the input's own names, where `--rename` has changed those that were compared."""
    match = comparison.match
    plan = Plan(
        {
            name: Edit.keeping((stored_as or {}).get(name, name), t)
            for name, t in match.checkpoint.tensors.items()
        }
    )
    if not match.loads_nothing:
        drops = "unexpected-keys" not in options.ignore
        plan.left += spoiled_layers(match, drops)
        if drops:
            _drop_unexpected(match, plan)
        _start_afresh(match, plan)
        RowPlanner(comparison, options, plan).fit()
        _cast(comparison, plan)
        _rename(match, plan, _convert(match, plan, options.lora_scale))
        _add_missing(match, plan)
        _require_editable(plan)
    errors = (error for error in comparison.errors if error.rule not in options.ignore)
    plan.left[:0] = [error for error in errors if not _is_fixed(error, match, plan, options.fields)]
    return plan


def is_float(dtype: str) -> bool:
    return dtype.startswith(("float", "bfloat")) and dtype in ITEM_BYTES and "_x2" not in dtype


def _drop_unexpected(match: Match, plan: Plan) -> None:
    names = [name for name in map(match.stored_name, match.unexpected) if name in plan.edits]
    for name in names:
        plan.dropped[plan.edits.pop(name).stored or name] = match.checkpoint.tensors[name]
    if names:
        shown = listing(modules(names, match.checkpoint.tensors))
        plan.tell("unexpected-keys", f"drop {shown}", names, {TENSORS_DROPPED: len(names)})


def _start_afresh(match: Match, plan: Plan) -> None:
    """What `--allow` names, unless the model ties it to a tensor that is kept, which it would overwrite."""
    if not match.globs:
        return
    kept = {match.tie(name) for name in plan.edits if not match.allows(name)}
    names = [name for name in plan.edits if match.allows(name) and match.tie(name) not in kept]
    seeds: dict[object, str] = {}
    for name in names:
        edit, wanted = plan.edits[name], match.wanted(name)
        if wanted is not None and wanted.layout != "lazy":
            edit = edit._replace(shape=wanted.shape)
        seed = seeds.setdefault(match.tie(name), match.new_name(name))
        plan.edits[name] = edit._replace(fresh=seed)
    if names and len(names) == len(plan.edits):
        plan.refuse("nothing-loads", "--allow names every tensor, so nothing that was learned would be kept")
    elif names:
        shown = listing(modules(names, match.checkpoint.tensors))
        plan.tell("shape-mismatch", f"give {shown} fresh values", names, {TENSORS_UNTRAINED: len(names)})


def _cast(comparison: Comparison, plan: Plan) -> None:
    """Where loading would change the values, or a spec asks for a dtype. Any loader widens by itself."""
    match = comparison.match
    lossy = (
        each for each in comparison.differences if isinstance(each, Recast) and each.severity != "warning"
    )
    reported = {name for difference in lossy for name in match.stored(difference.keys)}
    casts: dict[_Cast, list[str]] = {}
    for name in plan.edits if match.model.is_spec else reported & plan.edits.keys():
        edit, wanted = plan.edits[name], match.wanted(name)
        if wanted is None or not wanted.dtype or wanted.dtype == edit.dtype:
            continue
        are_floats = is_float(edit.dtype) and is_float(wanted.dtype)
        if are_floats or (name in reported and _is_plain(edit.dtype) and _is_plain(wanted.dtype)):
            casts.setdefault(_Cast(edit.dtype, wanted.dtype), []).append(name)
            plan.edits[name] = edit._replace(dtype=wanted.dtype)
    for (was, now), names in sorted(casts.items()):
        total = count(len(names), "tensor")
        if is_float(now):
            losses = {} if ITEM_BYTES[now] > ITEM_BYTES[was] else {TENSORS_ROUNDED: len(names)}
            plan.tell("dtype-mismatch", f"cast {total} from {was} to {now}", sorted(names), losses)
        else:
            plan.tell("dtype-mismatch", f"cast {total} from {was} to {now}, each value kept", sorted(names))


def _is_plain(dtype: str) -> bool:
    return is_float(dtype) or dtype.startswith(("int", "uint", "bool"))


def _convert(match: Match, plan: Plan, scale: float | None) -> Mapping[str, Mapping[str, Edit]]:
    if not match.transfers:
        return {}
    from ckptcheck.fixes.converting import plan_conversions

    return plan_conversions(match, plan, scale)


def _rename(match: Match, plan: Plan, converted: Mapping[str, Mapping[str, Edit]]) -> None:
    """In one step with the conversions, whose results may take a name that another tensor gives up."""
    names = {name: match.new_name(name) for name in plan.edits}
    parts = (converted.get(name, {names[name]: edit}) for name, edit in plan.edits.items())
    plan.edits = {name: edit for part in parts for name, edit in part.items()}
    plan.fitted = [each._replace(names=tuple(names[n] for n in each.names)) for each in plan.fitted]
    if renamed := {was: now for was, now in plan.renamed.items() if not plan.edits[now].formula}:
        first = next(iter(renamed))
        example = f"{', such as' if len(renamed) > 1 else ':'} {first} to {renamed[first]}"
        plan.tell("renamed-keys", f"rename {count(len(renamed), 'tensor')}{example}", renamed)


def _add_missing(match: Match, plan: Plan) -> None:
    if not match.missing:
        return
    present = {match.new[name].identity: name for name in plan.edits if name in match.new}
    floats = (edit.dtype for edit in plan.edits.values() if is_float(edit.dtype) and len(edit.shape) > 1)
    usual = next(floats, "float32")
    tied, fresh = [], []
    for name in match.missing:
        wanted = match.new[name]
        if wanted.identity is not None and wanted.identity in present:
            plan.edits[name] = plan.edits[present[wanted.identity]]
            tied.append(name)
        elif match.allows(name) and wanted.layout != "lazy":
            plan.edits[name] = Edit(None, None, wanted.shape, _fresh_dtype(wanted, usual, match), fresh=name)
            present[wanted.identity] = name
            fresh.append(name)
    if tied:
        plan.tell("missing-keys", f"store {listing(tied)} too, tied as in {match.model.path}", tied)
    if fresh:
        plan.fitted += _new_heads(match, fresh)
        plan.tell(
            "missing-keys",
            f"add {listing(modules(fresh, match.new))} with fresh values",
            fresh,
            {TENSORS_UNTRAINED: len(fresh)},
        )


def _new_heads(match: Match, names: Sequence[str]) -> Iterator[Fitted]:
    """A class head that the checkpoint lacked brings the target's labels with it."""
    added = replace(match.checkpoint, tensors={name: match.new[name] for name in names})
    labels = labels_of(match.model.settings, match.model.path)
    for head in conventions_of(added).embeddings() if labels else ():
        if head.role == "labels" and labels and labels.size == head.rows:
            yield Fitted(
                RowMap(head.rows, head.rows, "labels", None, labels), tuple(head.axes), is_fresh=True
            )


def _fresh_dtype(wanted: Tensor, usual: str, match: Match) -> str:
    """A model that is built in float32 is no reason to mix dtypes in a half-precision file."""
    is_asked = wanted.dtype and (match.model.is_spec or not is_float(wanted.dtype))
    return wanted.dtype if is_asked or ITEM_BYTES.get(wanted.dtype, 8) < ITEM_BYTES[usual] else usual


def _require_editable(plan: Plan) -> None:
    changed = {name: edit for name, edit in plan.edits.items() if edit.changes_values}
    packed = [
        name
        for name, edit in changed.items()
        if not _is_plain(edit.dtype) or (edit.tensor and edit.tensor.layout not in READABLE_LAYOUTS)
    ]
    if packed:
        plan.refuse(
            "dtype-mismatch",
            f"the numbers of {listing(packed)} are not stored plainly, so they cannot be edited",
            packed,
        )
    whole = [
        n for n, e in changed.items() if e.fresh and e.shape and not is_float(e.dtype) and n not in packed
    ]
    if whole:
        obstacle = f"no fresh start is sound for the whole numbers in {listing(whole)}"
        plan.refuse("shape-mismatch", obstacle, whole, "Name only trained weights with --allow")


def _is_fixed(error: Fact, match: Match, plan: Plan, fields: Mapping[str, str]) -> bool:
    if isinstance(error, MomentsOfAllowed):
        return any(edit.fresh for edit in plan.edits.values())
    if isinstance(error, SpecialIdDiffers):
        return plan.changes_rows
    if isinstance(error, IdsOutOfRange):
        return bool(growths([error], match.conventions, fields))
    is_on_tensors = is_about_rows(error) or isinstance(
        error, Renamed | Converted | Absent | LeftOver | Reshaped | Resized | Recast
    )
    if not (is_on_tensors and error.keys):
        return False
    converted = {name for transfer in match.transfers for name in transfer.old.stored()}
    return all(
        bool(plan.transfers) if key in converted else _is_settled(key, error, match, plan)
        for key in error.keys
    )


def _is_settled(key: str, error: Fact, match: Match, plan: Plan) -> bool:
    """Differences that a changed setting has joined may name absent, left over and reshaped tensors."""
    name = match.stored_name(key)
    if name not in match.checkpoint.tensors:
        return key in plan.edits
    edit, wanted = plan.edits.get(match.new_name(name)), match.wanted(name)
    if edit is None:
        return True
    if isinstance(error, Renamed):
        return match.new_name(name) != name
    if isinstance(error, Recast):
        return wanted is not None and edit.dtype == wanted.dtype
    if is_about_rows(error):
        return bool(edit.rows or edit.fresh)
    return wanted is not None and wanted.shape == edit.shape
