"""Optimizer state that would not fit the new run. torch pairs it by position and checks no shape."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from ckptcheck.compare.matching import Match
from ckptcheck.compare.resume.facts import (
    MomentsOfAllowed,
    MomentsOutOfOrder,
    OtherGroups,
    OtherOptimizer,
    ParametersSwapped,
    StrayMoments,
)
from ckptcheck.conventions.optimizers import OptimizerKind, kind_of_state
from ckptcheck.conventions.resuming import FULL_MOMENTS
from ckptcheck.records.checkpoint import Shape, Tensor
from ckptcheck.records.facts import Fact
from ckptcheck.records.training import Optimizer


def moment_shapes(optimizer: Optimizer) -> list[Shape | None]:
    """For each parameter in the optimizer's order; None where its state does not tell."""
    states = (optimizer.moments.get(key, {}) for group in optimizer.groups for key in group.parameters)
    return [next((state[name].shape for name in FULL_MOMENTS if name in state), None) for state in states]


def other_kind(optimizer: Optimizer, wanted: OptimizerKind | None, asker: str) -> Iterator[Fact]:
    """State of an unknown kind may be that of the script's own class of the same name."""
    saved = kind_of_state(optimizer)
    if not (saved and wanted) or wanted.finds_all_in(optimizer):
        return
    if saved.name != wanted.name:
        yield OtherOptimizer(None, asker, saved.name, wanted.name)
    elif not wanted.is_any_form:
        yield OtherOptimizer(None, asker, f"another form of {saved.name}", wanted.name)


def other_optimizers(saved: Sequence[Optimizer], new: Sequence[Optimizer], asker: str) -> Iterator[Fact]:
    """Against those of a checkpoint that the new code saved."""
    was, now = ([[len(group.parameters) for group in each.groups] for each in side] for side in (saved, new))
    if was != now:
        yield OtherGroups(None, asker, was, now)
        return
    for old, other in zip(saved, new, strict=True):
        yield from list(other_kind(old, kind_of_state(other), asker)) or other_order(
            old, moment_shapes(other), asker
        )


def against_built(saved: Sequence[Optimizer], match: Match) -> Iterator[Fact]:
    """Against those that the script made for this model. The file may hold other models' too."""
    model = match.model
    misfits = [
        [list(other_optimizers([old], [new], model.path)) for old in saved] for new in model.optimizers
    ]
    if len(saved) < len(model.optimizers):
        misfits = [list(column) for column in zip(*misfits, strict=True)]
    for attempts in misfits:
        if all(attempts):
            yield from attempts[0]
            return
    if len(saved) == len(model.optimizers) == len(model.optimizers[0].groups) == 1 and model.parameters:
        swaps = reordered(saved[0], match, model.parameters, model.path)
        yield from (fact for fact in swaps if isinstance(fact, ParametersSwapped))


def other_order(optimizer: Optimizer, wanted: Sequence[Shape | None], asker: str) -> Iterator[Fact]:
    pairs = enumerate(zip(moment_shapes(optimizer), wanted, strict=True))
    wrong = [(index, was, now) for index, (was, now) in pairs if None not in (was, now) and was != now]
    if wrong:
        yield MomentsOutOfOrder(None, asker, wrong)


def stale_moments(optimizer: Optimizer, *models: Mapping[str, Tensor]) -> Iterator[Fact]:
    """Moments of a shape that no weight has, as after an embedding was resized and saved."""
    known = {tensor.shape for tensors in models for tensor in tensors.values()}
    saved = [shape for shape in moment_shapes(optimizer) if shape is not None]
    strays = Counter(shape for shape in saved if shape not in known)
    # Mixed precision keeps one flat copy of all parameters.
    if strays and not all(len(shape) == 1 for shape in saved):
        yield StrayMoments(None, list(strays))


def excused_parameters(match: Match, parameters: Sequence[str] | None) -> Iterator[Fact]:
    fresh = [name for name in match.missing if parameters is None or name in parameters]
    if names := [*match.reshaped, *fresh]:
        yield MomentsOfAllowed(None, keys=tuple(names))


def reordered(optimizer: Optimizer, match: Match, parameters: Sequence[str], asker: str) -> Iterator[Fact]:
    """Judged only where the saved optimizer plainly holds all parameters, in the state dict's order."""
    wanted = set(parameters)
    saved = [name for name in match.old if name in wanted]
    is_plain = len(optimizer.groups) == 1 and len(saved) == len(parameters)
    if not is_plain or moment_shapes(optimizer) != [match.old[name].shape for name in saved]:
        return
    swapped = [now for was, now in zip(saved, parameters, strict=True) if was != now]
    if misfits := list(other_order(optimizer, [match.new[name].shape for name in parameters], asker)):
        yield from misfits
    elif swapped:
        yield ParametersSwapped(None, asker, swapped[0], severity="warning")
