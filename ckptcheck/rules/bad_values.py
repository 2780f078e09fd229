"""Numbers that load without complaint and then spoil a run."""

from __future__ import annotations

from ckptcheck.compare.run.facts import LossNotFinite
from ckptcheck.compare.values import NotFinite, Overflow, ZeroRows
from ckptcheck.records.findings import Finding, Fix
from ckptcheck.records.values import Summary
from ckptcheck.records.wording import count, evidence, listing
from ckptcheck.rules.base import finding, to_finding

MAX_LISTED_ROWS = 100


@to_finding.register
def _not_finite(fact: NotFinite) -> Finding:
    summaries = [fact.summaries[name] for name in fact.keys]
    nans = sum(summary.nans for summary in summaries)
    infinities = sum(summary.plus_infinities + summary.minus_infinities for summary in summaries)
    kinds = " or ".join(kind for kind, number in (("NaN", nans), ("infinity", infinities)) if number)
    return finding(
        fact,
        f"{fact.path} has {kinds} in {count(len(fact.keys), 'tensor')}",
        Fix("Go back to a checkpoint from before the run diverged or the cast overflowed"),
        data={"nan": nans, "infinite": infinities},
        evidence=evidence(fact.keys, lambda name: _tally(fact.summaries[name], fact.tensors[name].elements)),
        effect="they load without an error, and spread to every output that they touch",
    )


@to_finding.register
def _overflow(fact: Overflow) -> Finding:
    return finding(
        fact,
        f"the checkpoint has values too large for {fact.dtype}, which {fact.model} has, "
        f"in {count(len(fact.keys), 'tensor')}",
        Fix("Build the model in bfloat16 or float32"),
        data={"dtype": fact.dtype, "max": max(fact.summaries[name].largest for name in fact.keys)},
        evidence=evidence(fact.keys, lambda name: f"up to {fact.summaries[name].largest:.6g} in size"),
        effect="loading would cast them without an error, and lose them",
    )


@to_finding.register
def _zero_rows(fact: ZeroRows) -> Finding:
    rows, vocabulary = fact.rows, fact.vocabulary
    shown = [repr(vocabulary.tokens[row]) if vocabulary else str(row) for row in rows]
    owner = f"{count(len(rows), 'token')} of {vocabulary.path}" if vocabulary else count(len(rows), "id")
    return finding(
        fact,
        f"{fact.path} has rows of zeros for {owner}: {listing(shown, 5)}",
        Fix("Set them to the mean of the other rows, and leave the embedding trainable"),
        data={"count": len(rows), "rows": list(rows[:MAX_LISTED_ROWS])},
        evidence=evidence(fact.keys, lambda _: count(len(rows), "row")),
        effect="the model cannot tell these tokens apart until their rows are trained",
    )


@to_finding.register
def _loss(fact: LossNotFinite) -> Finding:
    advice = "Lower the learning rate or clip the gradients, and look for NaN in this batch"
    if fact.step == 1:
        advice = "Look for NaN in the inputs or weights, a log of zero, or a batch with every label ignored"
    return finding(
        fact,
        f"the loss is {fact.value} at step {fact.step}",
        Fix(advice),
        data={"step": fact.step},
        effect="its gradients would spoil the weights, and the run would go on without learning",
    )


def _tally(summary: Summary, elements: int) -> str:
    kinds = {"NaN": summary.nans, "inf": summary.plus_infinities, "-inf": summary.minus_infinities}
    return f"{listing(f'{number} {kind}' for kind, number in kinds.items() if number)} of {elements}"
