"""Plan what becomes of an optimizer's moments, so that none stays on a row that has changed its meaning.

An optimizer numbers its parameters through its groups, not as the state dict lists them. So a moment's owner
is known from a saved name, from a shape that only tensors with the same edit have, or, with a single group,
from an order that the whole state dict bears out.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from ckptcheck.conventions.buffer_names import UNTRAINED
from ckptcheck.fixes.edits import MOMENTS_DROPPED, OPTIMIZERS_DROPPED, Edit, Plan
from ckptcheck.formats.checkpoints.file_readers import read_file
from ckptcheck.formats.checkpoints.training_state import read_training_state
from ckptcheck.records.checkpoint import Checkpoint, Shape, Tensor
from ckptcheck.records.training import Optimizer
from ckptcheck.records.wording import count, listing


class Moments(NamedTuple):
    optimizer: Optimizer
    # The file that holds it.
    holder: Checkpoint
    # For each parameter, the moments that follow its rows.
    moved: Mapping[Any, Mapping[str, Edit]]
    # Parameters whose moments are removed, so that the optimizer starts them anew.
    reset: tuple[Any, ...] = ()
    # Whether the model has other parameters, so that none of the state can be loaded.
    removed: bool = False


def plan_moments(
    checkpoint: Checkpoint, plan: Plan, *, resume: bool, own: bool, beside: bool
) -> list[Moments]:
    """For the optimizers in the checkpoint's `own` file, and in one `beside` it.

    With --resume, what cannot be carried over is refused instead of removed.
    """
    is_reshaped = plan.dropped or any(map(_changes, plan.edits.values()))
    if not is_reshaped and not plan.renamed:
        return []
    return [
        _plan(optimizer, holder, plan, resume) if is_reshaped else Moments(optimizer, holder, {})
        for optimizer, holder in _optimizers(checkpoint, own, beside)
    ]


def _optimizers(checkpoint: Checkpoint, own: bool, beside: bool) -> Iterator[tuple[Optimizer, Checkpoint]]:
    for optimizer in read_training_state(replace(checkpoint, companions={})).optimizers if own else ():
        yield optimizer, checkpoint
    if "optimizer" in checkpoint.companions and beside:
        holder = read_file(checkpoint.companions["optimizer"])
        saved = {holder.source.name: holder.pickled.root} if holder.pickled else {}
        for optimizer in read_training_state(replace(holder, saved=saved)).optimizers:
            yield optimizer, holder


def _plan(optimizer: Optimizer, holder: Checkpoint, plan: Plan, resume: bool) -> Moments:
    shapes = {key: _own_shape(optimizer, key) for key in optimizer.moments}
    where = optimizer.where
    if others := _other_parameters(optimizer, plan, set(shapes.values())):
        if resume:
            obstacle = f"{where} cannot resume, since {listing(others)} is a parameter on one side only"
            plan.refuse("resume-state", obstacle, others, "Leave out --resume, and start a new optimizer")
        else:
            plan.tell(
                "resume-state", f"remove {where}, which has other parameters", (), {OPTIMIZERS_DROPPED: 1}
            )
        return Moments(optimizer, holder, {}, removed=True)
    if flat := _flat(optimizer, shapes, plan):
        plan.tell("resume-state", f"move the flattened moments in {where} with their rows")
        return Moments(optimizer, holder, flat)
    owners, unsure = _owners(optimizer, shapes, plan)
    moved = {
        key: {
            name: _following(name, moment, edit)
            for name, moment in optimizer.moments[key].items()
            if moment.shape == shapes[key]
        }
        for key, edit in owners.items()
        if edit.rows or _only_moves(edit)
    }
    fresh = [key for key, edit in owners.items() if _changes(edit) and key not in moved]
    if moved:
        what = "rows" if all(owners[key].rows for key in moved) else "weights"
        plan.tell(
            "resume-state",
            f"move the moments of {count(len(moved), 'parameter')} in {where} with their {what}",
        )
    if unsure and resume:
        plan.refuse(
            "resume-state",
            f"{where} does not tell which tensor the moments of {count(len(unsure), 'parameter')} belong to",
            advice="Leave out --resume, so that those moments start anew",
        )
    elif fresh or unsure:
        plan.tell(
            "resume-state",
            f"remove stale moments from {where}",
            (),
            {MOMENTS_DROPPED: len(fresh) + len(unsure)},
        )
    return Moments(optimizer, holder, moved, (*fresh, *unsure))


def _changes(edit: Edit) -> bool:
    return bool(edit.rows or edit.fresh or edit.formula)


def _only_moves(edit: Edit) -> bool:
    transfer = edit.transfer
    return bool(transfer and not transfer.regroups and transfer.adaptation and transfer.adaptation.only_moves)


def _following(name: str, moment: Tensor, edit: Edit) -> Edit:
    own = Edit.keeping(name, moment)
    if edit.rows:
        return own.following(edit.rows, edit.axis, _start(name))
    assert edit.transfer and edit.transfer.adaptation
    return own._replace(shape=edit.shape, formula=edit.transfer.adaptation.apply(moment))


def _flat(optimizer: Optimizer, shapes: Mapping[Any, Shape], plan: Plan) -> dict[Any, dict[str, Edit]]:
    """Mixed precision keeps one vector of all parameters in the state dict's order, tied ones once."""
    trained = [
        e
        for name, e in plan.edits.items()
        if e.tensor and "float" in e.dtype and not name.endswith(UNTRAINED)
    ]
    edits = list({(e.tensor and e.tensor.identity) or e.stored: e for e in trained}.values())
    sizes = [math.prod(_stored_shape(edit)) for edit in edits]
    if list(shapes.values()) != [(sum(sizes),)] or len(edits) < 2 or any(e.fresh or e.formula for e in edits):
        return {}
    (key,) = shapes
    vectors = {name: moment for name, moment in optimizer.moments[key].items() if moment.shape == shapes[key]}
    if any(moment.layout != "dense" or moment.strides != (1,) for moment in vectors.values()):
        return {}
    moved = {}
    for name, moment in vectors.items():
        parts = []
        for edit, offset in zip(edits, itertools.accumulate(sizes, initial=moment.offset), strict=False):
            part = Edit.keeping(name, moment._replace(shape=_stored_shape(edit), offset=offset, strides=None))
            parts.append(part.following(edit.rows, edit.axis, _start(name)) if edit.rows else part)
        moved[name] = Edit(
            name, moment, (sum(part.elements for part in parts),), moment.dtype, parts=tuple(parts)
        )
    return {key: moved}


def _start(moment: str) -> str:
    """A new row has had no gradient, as a token that never occurred. Some state is a copy of the weights."""
    return "mean" if moment in ("ax", "z", "step_size") or "param" in moment or "master" in moment else "zero"


def _own_shape(optimizer: Optimizer, key: Any) -> Shape:
    largest = max(optimizer.moments[key].values(), key=lambda moment: moment.elements, default=None)
    return largest.shape if largest else ()


def _other_parameters(optimizer: Optimizer, plan: Plan, shapes: set[Shape]) -> list[str]:
    """A parameter that never had a gradient has no moments, and still takes a place in its group."""
    kept = {e.tensor.identity or n for n, e in plan.edits.items() if e.tensor and not n.endswith(UNTRAINED)}
    has_more = sum(len(group.parameters) for group in optimizer.groups) > len(kept)
    gone = [n for n, t in plan.dropped.items() if t.identity not in kept and (has_more or t.shape in shapes)]
    added = [name for name, edit in plan.edits.items() if edit.tensor is None]
    regrouped = [transfer.old.name for transfer in plan.transfers if transfer.regroups]
    return [name for name in dict.fromkeys((*regrouped, *gone, *added)) if not name.endswith(UNTRAINED)]


def _owners(
    optimizer: Optimizer, shapes: Mapping[Any, Shape], plan: Plan
) -> tuple[dict[Any, Edit], list[Any]]:
    """The edit of each parameter's tensor, and the parameters that an edit may or may not concern."""
    stored = {edit.stored: edit for edit in plan.edits.values() if edit.tensor}
    distinct: dict[object, Edit] = {}
    for edit in stored.values():
        distinct.setdefault((edit.tensor and edit.tensor.identity) or edit.stored, edit)
    by_shape: dict[Shape, list[Edit]] = {}
    for edit in distinct.values():
        by_shape.setdefault(_stored_shape(edit), []).append(edit)
    changed = [edit for edit in distinct.values() if _changes(edit)]
    agreed = {shape: all(_are_alike(edits[0], e) for e in edits) for shape, edits in by_shape.items()}
    names, in_order = (
        parameter_names(optimizer),
        _by_order(optimizer, shapes, list(distinct.values()), by_shape),
    )
    owners, unsure = {}, []
    for key, shape in shapes.items():
        named = stored.get(names.get(key))
        if plan.transfers and any("row" in name for name in optimizer.moments[key]):
            unsure.append(key)  # Adafactor's moments have the shape of a bias, whichever matrix they are for.
        elif named is not None and _stored_shape(named) == shape:
            owners[key] = named
        elif shape in by_shape and (agreed[shape] or key in in_order):
            owners[key] = in_order.get(key, by_shape[shape][0])
        elif shape in by_shape or any(_may_cover(optimizer, key, edit) for edit in changed):
            unsure.append(key)
    return owners, unsure


def parameter_names(optimizer: Optimizer) -> dict[Any, str]:
    names = {key: key for key in optimizer.moments if isinstance(key, str)}
    for group in optimizer.groups:
        listed = group.options.get("param_names")
        if isinstance(listed, list) and len(listed) == len(group.parameters):
            names.update(zip(group.parameters, map(str, listed), strict=True))
    return names


def _by_order(
    optimizer: Optimizer, shapes: Mapping[Any, Shape], edits: list[Edit], by_shape: Mapping[Shape, list[Edit]]
) -> dict[Any, Edit]:
    if len(optimizer.groups) != 1:
        return {}
    keys = [key for key in optimizer.groups[0].parameters if shapes.get(key)]
    remaining = map(_stored_shape, edits)
    if not all(shapes[key] in remaining for key in keys):
        return {}
    sharing: dict[Shape, list[Any]] = {}
    for key in keys:
        sharing.setdefault(shapes[key], []).append(key)
    # With a frozen tensor among those of one shape, the order no longer tells which is which.
    complete = ((own, by_shape[shape]) for shape, own in sharing.items() if len(own) == len(by_shape[shape]))
    return {key: edit for own, tensors in complete for key, edit in zip(own, tensors, strict=True)}


def _may_cover(optimizer: Optimizer, key: Any, edit: Edit) -> bool:
    """Moments of no tensor's shape: all parameters end to end, or one number for each row."""
    if edit.tensor is None or not edit.tensor.shape:
        return False
    rows, elements = edit.tensor.shape[edit.axis], edit.tensor.elements
    moments = optimizer.moments[key].values()
    return any(rows in m.shape or (len(m.shape) == 1 and m.elements >= elements) for m in moments)


def _stored_shape(edit: Edit) -> Shape:
    return edit.tensor.shape if edit.tensor else ()


def _are_alike(one: Edit, other: Edit) -> bool:
    if one.rows and other.rows:
        return one.axis == other.axis and one.rows.same_as(other.rows)
    if one.transfer and other.transfer:
        return one.shape == other.shape and one.transfer.conversions == other.transfer.conversions
    return not (one.rows or other.rows or one.formula or other.formula) and bool(one.fresh) == bool(
        other.fresh
    )
