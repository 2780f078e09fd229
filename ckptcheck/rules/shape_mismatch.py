"""Tensors whose shapes keep them from loading."""

from __future__ import annotations

from dataclasses import replace

from ckptcheck.compare.differences import OfAnotherSize, Reshaped, Resized
from ckptcheck.records.facts import Fact
from ckptcheck.records.facts.loading import ReplacedHead
from ckptcheck.records.findings import Finding, Fix
from ckptcheck.records.wording import command, count, listing
from ckptcheck.rules.base import finding, in_view_of, to_finding
from ckptcheck.rules.tensor_words import as_allowed, shape_rows

_STOPS = "loading would stop with a size mismatch"
_LAYOUTS = {"rank": "with another number of dimensions", "transposed": "the other way round"}


@to_finding.register
def _resized(fact: Resized) -> Finding:
    subject = fact.dimension or f"a dimension of {count(len(fact.names), 'tensor')}"
    return finding(
        fact,
        f"{subject} is {fact.was} in the checkpoint and {fact.now} in {fact.match.model.path}",
        Fix(f"Set {fact.dimension or 'that size'} back to {fact.was}, or --allow what is meant to be new"),
        data={"checkpoint": fact.was, "target": fact.now, "dimension": fact.dimension},
        evidence=shape_rows(fact.match, fact.names),
        effect=_STOPS,
    )


@in_view_of.register
def _of_another_size(size: OfAnotherSize, fact: Fact, told: Finding) -> Finding:
    assert isinstance(fact, Resized)
    resized = [each for each in (fact, *size.others) if isinstance(each, Resized)]
    widths = [(f"{each.dimension or 'size'} {each.was}", f"{each.now}") for each in resized]
    depths = [(f"{count(was, 'layer')} in {stack}", f"{now}") for stack, (was, now) in size.layers.items()]
    sizes = listing((f"{was} against {now}" for was, now in (widths[0], *depths, *widths[1:])), 4)
    return replace(
        told,
        message=f"the checkpoint is of a model of another size than {fact.match.model.path}: {sizes}",
        data={**told.data, "layers": {stack: list(numbers) for stack, numbers in size.layers.items()}},
        fixes=(Fix("Build the model at the checkpoint's size, or use the checkpoint of this size"),),
    )


@to_finding.register
def _reshaped(fact: Reshaped) -> Finding:
    if fact.how == "allowed":
        return as_allowed(fact, fact.match.old, "has another shape")
    return finding(
        fact,
        f"the checkpoint stores {count(len(fact.names), 'tensor')} "
        f"{_LAYOUTS[fact.how]} than {fact.match.model.path}",
        Fix("Build these layers as the checkpoint's model did"),
        evidence=shape_rows(fact.match, fact.names),
        effect=_STOPS,
    )


@to_finding.register
def _replaced_head(fact: ReplacedHead) -> Finding:
    fate = f"with a new one for the {fact.now} of {fact.model}" if fact.now else "with none"
    flags = " ".join(command("--allow", f"{head}.*") for head in fact.heads)
    fixes = [] if fact.severity == "note" else [Fix(f"If a new head is meant, pass {flags}")]
    return finding(
        fact,
        f"{fact.loader} replaces the head {listing(fact.heads)}, "
        f"which has {fact.was} classes in the checkpoint, {fate}",
        *fixes,
        data={"checkpoint": fact.was, "target": fact.now},
        effect="the new head starts untrained; the rest loads" if fact.now else None,
    )
