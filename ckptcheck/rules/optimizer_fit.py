"""Optimizer state that would not fit the new run. torch pairs it by position and checks no shape."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from ckptcheck.frameworks.resuming import FULL_MOMENTS, family_of
from ckptcheck.records.checkpoint import Shape, Tensor
from ckptcheck.records.findings import Finding, Fix
from ckptcheck.records.training import Optimizer
from ckptcheck.records.wording import count, listing, shape_text
from ckptcheck.rules.matching import Match

WEIGHTS_ONLY = Fix("Load the weights alone, as for fine-tuning, and let the optimizer start afresh")
_REORDER = Fix("Create the parameters in the order that the saved run had")
_AT_FIRST_STEP = "it would load, and the first step would stop with an error or corrupt memory"


def resume_error(message: str, effect: str, *fixes: Fix) -> Finding:
    return Finding("resume-state", "error", message, effect=effect, fixes=fixes or (WEIGHTS_ONLY,))


def moment_shapes(optimizer: Optimizer) -> list[Shape | None]:
    """For each parameter in the optimizer's order; None where its state does not tell."""
    states = (optimizer.moments.get(key, {}) for group in optimizer.groups for key in group.parameters)
    return [next((state[name].shape for name in FULL_MOMENTS if name in state), None) for state in states]


def other_family(optimizer: Optimizer, wanted: str | None, asker: str) -> Iterator[Finding]:
    saved = family_of(optimizer)
    if saved and wanted and saved != wanted:
        message = f"the saved optimizer state is for {saved}, and {asker} uses {wanted}"
        yield resume_error(message, "loading it, or the first step, would stop with a KeyError")


def other_optimizers(saved: Sequence[Optimizer], new: Sequence[Optimizer], asker: str) -> Iterator[Finding]:
    """Against those of a checkpoint that the new code saved."""
    if len(saved) != len(new):
        message = f"the checkpoint has {count(len(saved), 'optimizer')}, and {asker} has {len(new)}"
        yield resume_error(message, "they are restored in order, so some would get no state or another's")
        return
    for old, other in zip(saved, new, strict=True):
        sizes = [[len(group.parameters) for group in optimizer.groups] for optimizer in (old, other)]
        if sizes[0] != sizes[1]:
            was, now = (f"{count(len(s), 'group')} of {listing(map(str, s))} parameters" for s in sizes)
            message = f"the saved optimizer has {was}, and that of {asker} has {now}"
            regroup = Fix("Group the parameters as the saved run did")
            yield resume_error(
                message, "its load_state_dict would stop with a ValueError", regroup, WEIGHTS_ONLY
            )
        else:
            yield from list(other_family(old, family_of(other), asker)) or other_order(
                old, moment_shapes(other), asker
            )


def other_order(optimizer: Optimizer, wanted: Sequence[Shape | None], asker: str) -> Iterator[Finding]:
    pairs = enumerate(zip(moment_shapes(optimizer), wanted, strict=True))
    wrong = [(index, was, now) for index, (was, now) in pairs if None not in (was, now) and was != now]
    if wrong:
        index, was, now = wrong[0]
        message = (
            f"the saved moments do not fit {count(len(wrong), 'parameter')} of {asker}: "
            f"number {index} has {shape_text(was)} and needs {shape_text(now)}"
        )
        yield resume_error(message, _AT_FIRST_STEP, _REORDER, WEIGHTS_ONLY)


def stale_moments(optimizer: Optimizer, *models: Mapping[str, Tensor]) -> Iterator[Finding]:
    """Moments of a shape that no weight has, as after an embedding was resized and saved."""
    known = {tensor.shape for tensors in models for tensor in tensors.values()}
    saved = [shape for shape in moment_shapes(optimizer) if shape is not None]
    strays = Counter(shape for shape in saved if shape not in known)
    # Mixed precision keeps one flat copy of all parameters.
    if strays and not all(len(shape) == 1 for shape in saved):
        shapes = listing(map(shape_text, strays))
        yield resume_error(
            f"the saved optimizer has moments of shape {shapes}, which no weight has", _AT_FIRST_STEP
        )


def excused_parameters(match: Match, parameters: Sequence[str] | None) -> Iterator[Finding]:
    """--allow lets the weights differ, and leaves the optimizer with the old ones' moments."""
    fresh = [name for name in match.missing if parameters is None or name in parameters]
    if names := [*match.reshaped, *fresh]:
        message = f"the saved optimizer has no moments that fit {listing(names)}"
        finding = resume_error(message, "restoring it, or the first step, would stop with an error")
        yield replace(finding, keys=tuple(names))


def reordered(optimizer: Optimizer, match: Match, parameters: Sequence[str], asker: str) -> Iterator[Finding]:
    """Judged only where the saved optimizer plainly holds all parameters, in the state dict's order."""
    wanted = set(parameters)
    saved = [name for name in match.old if name in wanted]
    is_plain = len(optimizer.groups) == 1 and len(saved) == len(parameters)
    if not is_plain or moment_shapes(optimizer) != [match.old[name].shape for name in saved]:
        return
    findings = list(other_order(optimizer, [match.new[name].shape for name in parameters], asker))
    swapped = [now for was, now in zip(saved, parameters, strict=True) if was != now]
    if swapped and not findings:
        message = f"{asker} creates its parameters in another order, from {swapped[0]} on"
        effect = "the optimizer would load without a word, and give each the moments of another"
        findings.append(Finding("resume-state", "warning", message, effect=effect, fixes=(_REORDER,)))
    yield from findings
