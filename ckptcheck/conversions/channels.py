"""A model's first convolution, for another number of input channels."""

from __future__ import annotations

import re
from collections.abc import Mapping

from ckptcheck.conversions.base import Adaptation, BothSides, Conversion, Weight
from ckptcheck.conversions.formulas import Block, row_by_row, widened
from ckptcheck.records.checkpoint import Tensor
from ckptcheck.records.facts.edits import Loss
from ckptcheck.records.wording import count

# With more on both sides they are features, such as mel bands, and no longer colours.
_MAX_COLOURS = 4
# For a side that lists its tensors by name, and not in the order of its layers.
_STEM = re.compile(r"(\D*\.)?(conv1|conv_in|conv_stem|stem(\.\w+)?|patch_embed\w*\.proj\w*)\.weight")
_SETTING = re.compile(r"(in|input|num|n|image|img)_chan(s|nels)|channels")
_ADAPTED = Loss("convolution adapted", "convolutions adapted")


def adapt(old: Weight, new: Weight, sides: BothSides) -> Adaptation | None:
    if len(old.shape) < 3 or (old.shape[0], *old.shape[2:]) != (*new.shape[:1], *new.shape[2:]):
        return None
    was, now = old.shape[1], new.shape[1]
    is_first = _is_first(new, sides.new) or _is_first(old, sides.old)
    # A convolution that becomes depthwise, or stops being so, changes the same axis.
    if not is_first or not 0 < min(was, now) <= _MAX_COLOURS or {was, now} == {1, old.shape[0]}:
        return None

    def resized(filters: Block) -> Block:
        import numpy as np

        filters = widened(filters)
        if now == 1:
            return filters.sum(1, keepdims=True)
        if was == 1:
            return filters.repeat(now, 1) / now
        result = np.zeros((len(filters), *new.shape[1:]), filters.dtype)
        result[:, : min(was, now)] = filters[:, :now]
        return result

    change, assumption = _account(was, now)
    difference = f"a first convolution for {count(was, 'input channel')} where the model has {now}"
    return Adaptation(
        Conversion("channels", difference, change, assumption, _ADAPTED),
        lambda filters: row_by_row(new.shape, resized, filters),
        sizes=(was, now),
        setting=lambda name, value: now if value == was and _SETTING.fullmatch(name) else value,
    )


def _account(was: int, now: int) -> tuple[str, str]:
    if now == 1:
        return f"sum the {was} input channels of", "the one channel is the grey of the old ones"
    if was == 1:
        return f"share out among {now} input channels", "the old channel was the grey of the new ones"
    if now > was:
        return f"add {count(now - was, 'input channel')} of zeros to", f"the old {was} channels come first"
    return f"keep the first {now} input channels of", "the channels that go are the last"


def _is_first(weight: Weight, side: Mapping[str, Tensor]) -> bool:
    if list(side) == sorted(side):
        return bool(_STEM.fullmatch(weight.name))
    layers = (name for name, t in side.items() if len(t.shape) > 2 and "weight" in name and t.shape[0] > 1)
    return next(layers, None) in weight.stored()
