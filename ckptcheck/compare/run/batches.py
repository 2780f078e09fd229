"""The labels of the batches that a dry run trained on, judged as those of encoded data are."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ckptcheck.compare.data.facts import (
    BatchesIgnored,
    EndNotTrained,
    PaddingTrained,
    StartDoubled,
    UnevenLabels,
)
from ckptcheck.compare.data.ids import MAX_IDLE_SHARE
from ckptcheck.compare.run.facts import AtSite, IdInBatch
from ckptcheck.records.dataset import Tally
from ckptcheck.records.facts import Circumstance, Fact, Severity
from ckptcheck.records.run import Batch, IdFault, Trace


class IsPadToken(Circumstance):
    """The id that has no row is the one that the script's tokenizer pads with."""

    topic = "targets"


def id_in_batch(fault: IdFault, batches: Sequence[Batch]) -> Fact:
    fact = IdInBatch(None, fault).given(AtSite(fault.site))
    is_pad = fault.highest >= fault.limit and any(batch.pad == fault.highest for batch in batches)
    return fact.given(IsPadToken()) if is_pad else fact


def batch_faults(trace: Trace) -> Iterator[Fact]:
    if batches := trace.batches:
        yield from (fact.given(AtSite(batches[-1].site)) for fact in _faults(batches, trace.failed))


def _faults(batches: Sequence[Batch], failed: bool) -> Iterator[Fact]:
    def total(name: str) -> int:
        return sum(getattr(batch, name) for batch in batches)

    last, rows = batches[-1], total("labelled")
    if total("doubled") and last.start is not None:
        yield StartDoubled(
            None, "input_ids", Tally(total("doubled")), total("rows"), last.start, severity="warning"
        )
    # A model that went on has its own way to line them up.
    if failed and last.uneven:
        yield UnevenLabels(None, "labels", Tally(last.uneven), rows)
        return
    if idle := total("idle"):
        severity: Severity = "warning" if idle > MAX_IDLE_SHARE * rows else "note"
        yield BatchesIgnored(
            None, "labels", Tally(idle), rows, severity="error" if idle == rows else severity
        )
    if total("padded"):
        yield PaddingTrained(None, "labels", Tally(total("padded")), rows, last.pad, severity="warning")
    if last.ends and idle < rows and not total("label_ends"):
        masked = total("input_ends")
        # A few batches of plain text may hold no end by chance.
        if masked or total("prompted") == rows:
            severity = "warning" if masked else "note"
            yield EndNotTrained(
                None, "labels", Tally(masked), rows, last.ends, last.pad in last.ends, severity=severity
            )
