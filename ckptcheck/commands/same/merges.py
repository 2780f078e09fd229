"""`--base`: OLD is an adapter, and NEW should hold what `fix --merge` would write."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from ckptcheck.commands.adapters import names_under
from ckptcheck.commands.same.sides import in_batches
from ckptcheck.compare.same.merges import MergeTally
from ckptcheck.fixes.converted_values import converted_blocks
from ckptcheck.fixes.edits import Edit
from ckptcheck.fixes.merging import merge_plan
from ckptcheck.formats.checkpoints.equality import Advance, rounded
from ckptcheck.formats.checkpoints.numbers import Box, Numbers
from ckptcheck.records.checkpoint import Checkpoint, Tensor
from ckptcheck.records.errors import CannotCheck
from ckptcheck.records.facts.edits import EditRefused
from ckptcheck.records.sameness import TensorPair
from ckptcheck.records.source import Source


class DueMerge:
    def __init__(self, adapter: Checkpoint, base: Checkpoint) -> None:
        if "adapter_config" not in adapter.companions:
            raise CannotCheck(f"--base is for an adapter, and {adapter.path} has no adapter_config.json")
        self._plan = merge_plan(adapter, base, names_under(adapter, base), None)
        for refusal in self._plan.left:
            assert isinstance(refusal, EditRefused)
            raise CannotCheck(refusal.account)
        # What the merge starts from: the base, with the tensors that the adapter saved in full.
        self.start = replace(
            base,
            source=Source(f"{adapter.path} on {base.path}"),
            files=(*adapter.files, *base.files),
            tensors={name: edit.tensor for name, edit in self._plan.edits.items() if edit.tensor},
            settings={**base.settings, **self._plan.settings},
        )

    def checked(self, pairs: Sequence[TensorPair], new: Checkpoint) -> list[TensorPair]:
        """`pairs` are those of `start`. A weight that is still the base's has not been merged."""
        due = {name: edit for name, edit in self._plan.edits.items() if edit.transfer}
        result: list[TensorPair] = []
        jobs = {}
        for pair in pairs:
            edits = [due[name] for name in pair.old if name in due]
            # An adapter that changes one side of a tie has broken it.
            is_untied = pair.excuse == "tie" and pair.old and "tie_word_embeddings" in self._plan.settings
            if is_untied or (edits and not pair.new):
                pair = pair._replace(excuse=None)
            elif edits and pair.is_one_to_one and edits[0].shape == new.tensors[pair.new[0]].shape:
                jobs[len(result)] = (
                    edits[0].size,
                    partial(_merged, pair, edits[0], new.tensors[pair.new[0]]),
                )
            elif edits:
                pair = pair._replace(how="changed", also=(), share=None if pair.how == "changed" else 0.0)
            result.append(pair)
        for place, pair in zip(jobs, in_batches("merging", list(jobs.values())), strict=True):
            result[place] = pair
        return result


def _merged(pair: TensorPair, edit: Edit, new: Tensor, advance: Advance) -> TensorPair:
    assert edit.tensor and edit.formula and edit.transfer
    tally = MergeTally((edit.dtype, new.dtype), [each.dtype for each in edit.transfer.old.stored().values()])
    first = 0
    with Numbers(edit.tensor) as bases, Numbers(new) as copies, np.errstate(all="ignore"):
        for exact in converted_blocks(edit._replace(dtype="float64"), edit.formula):
            box = Box((first, *[0] * (len(edit.shape) - 1)), exact.shape)
            base, found = bases.read(box), copies.read(box)
            narrow = rounded(exact, min(found.dtype, base.dtype, key=lambda dtype: dtype.itemsize))
            tally.add(*(block.astype(np.float64).reshape(-1) for block in (base, exact, narrow, found)))
            first += len(exact)
            advance(base.nbytes)
        if tally.is_merged:
            return TensorPair(pair.old, pair.new, "merged")
        return TensorPair(pair.old, pair.new, "changed", distance=tally.distance, share=tally.share)
