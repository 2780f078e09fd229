"""Pair the tensors whose numbers lie in another order, or in more or fewer tensors."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import permutations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ckptcheck.commands.same.sides import CheckpointSide, PairSearch, in_batches, shared_keys, stored_bytes
from ckptcheck.compare.same.lines import Assembly, assemblies, cuts_of
from ckptcheck.compare.same.names import NameGuide
from ckptcheck.formats.checkpoints import fingerprints, numbers
from ckptcheck.formats.checkpoints.equality import Advance, agree, agree_by_line, agree_in_order
from ckptcheck.records.checkpoint import Tensor
from ckptcheck.records.sameness import Cut, How, TensorPair

# A vector is compared in memory.
MAX_VECTOR_ELEMENTS = 1 << 22
MAX_PERMUTED_AXES = 5
# The first values by which a part of a vector is looked up.
_START_ELEMENTS = 2
_MAX_TRIED_PARTS = 16


def pair_other_layouts(search: PairSearch) -> None:
    for precision in search.precisions():
        for step in (_pair_by_lines, _pair_in_any_order, _pair_joined_vectors):
            if search.is_open:
                step(search, precision)


def _pair_by_lines(search: PairSearch, precision: str) -> None:
    cuts = [
        [cut for name, tensor in _numeric(side) for cut in cuts_of(name, tensor.shape)]
        for side in (search.old, search.new)
    ]
    widths = {cut.width for cut in cuts[0]} & {cut.width for cut in cuts[1]}
    hashes = {
        side: _hashes(side, [cut for cut in own if cut.width in widths], precision)
        for side, own in zip((search.old, search.new), cuts, strict=True)
    }
    for whole, parts in ((search.new, search.old), (search.old, search.new)):
        left = (
            {c: found for c, found in hashes[side].items() if c.name in side.left} for side in (whole, parts)
        )
        # Tensors that are equal as they lie, such as those full of zeros, are for their names to pair.
        found = [one for one in assemblies(*left) if one.pair(True).how != "reshaped"]
        jobs = [
            (stored_bytes(whole.tensors[one.whole.name]), partial(_holds, one, whole, parts)) for one in found
        ]
        for assembly, holds in zip(found, in_batches("comparing layouts", jobs), strict=True):
            if holds:
                search.add(assembly.pair(whole is search.new))
                _follow_with_bias(search, assembly, whole, parts)


def _numeric(side: CheckpointSide) -> Iterator[tuple[str, Tensor]]:
    return ((name, tensor) for name, tensor in side.left.items() if name not in side.unreadable)


def _hashes(side: CheckpointSide, cuts: Sequence[Cut], precision: str) -> dict[Cut, NDArray[Any]]:
    groups = defaultdict(list)
    for cut in cuts:
        groups[cut.name].append(cut)
    jobs = [
        (
            stored_bytes(side.tensors[name]),
            partial(fingerprints.line_hashes, side.tensors[name], own, precision),
        )
        for name, own in groups.items()
    ]
    found = (hashes for each in in_batches("reading rows and columns", jobs) for hashes in each)
    return dict(zip(cuts, found, strict=True))


def _holds(assembly: Assembly, whole: CheckpointSide, parts: CheckpointSide, advance: Advance) -> bool:
    tensor = whole.tensors[assembly.whole.name]
    return all(
        agree_by_line(parts.tensors[part.name], part, tensor, assembly.whole, places, advance)
        for part, places in assembly.parts.items()
    )


def _follow_with_bias(
    search: PairSearch, assembly: Assembly, whole: CheckpointSide, parts: CheckpointSide
) -> None:
    """A bias has one value for each line of its weight. Single values are too often alike to be traced."""
    bias = _bias(assembly.whole, whole)
    biases = [_bias(part, parts) for part in assembly.parts]
    if bias is None or None in biases:
        return
    follower = Assembly(bias, dict(zip(filter(None, biases), assembly.parts.values(), strict=True)))
    pair = follower.pair(whole is search.new)
    values = numbers.whole(whole.tensors[bias.name])
    if pair.how != "reshaped" and all(
        agree(numbers.whole(parts.tensors[part.name]), values[places])
        for part, places in follower.parts.items()
    ):
        search.add(pair)


def _bias(weight: Cut, side: CheckpointSide) -> Cut | None:
    for word in ("weight", "kernel"):
        before, found, after = weight.name.rpartition(word)
        name = f"{before}bias{after}"
        if found and name in side.left and side.left[name].shape == (weight.lines,):
            return Cut(name, (weight.lines,), 0)
    return None


def _pair_in_any_order(search: PairSearch, precision: str) -> None:
    """Vectors in another order, and kernels whose axes are."""
    sizes = [
        {name: tuple(sorted(t.shape)) for name, t in _numeric(side) if len(t.shape) != 2}
        for side in (search.old, search.new)
    ]
    candidates = shared_keys(*sizes).values()
    keys = []
    for at, side in enumerate((search.old, search.new)):
        names = (name for group in candidates for name in group[at])
        found = side.read(
            lambda t, advance: fingerprints.digest(t, precision, advance), names, "reading values"
        )
        keys.append({n: (sizes[at][n], one.in_any_order) for n, one in found.items() if not one.is_constant})
    guide = NameGuide(search.pairs)
    for olds, news in shared_keys(*keys).values():
        for old, new in guide.closest(olds, news):
            if how := _reordering(search.old.tensors[old], search.new.tensors[new]):
                search.add(TensorPair((old,), (new,), how, is_by_name=len(olds) + len(news) > 2))


def _reordering(old: Tensor, new: Tensor) -> How | None:
    if max(old.shape) == old.elements <= MAX_VECTOR_ELEMENTS:
        values = (numbers.whole(tensor).reshape(-1) for tensor in (old, new))
        return "permuted" if agree(*(each[np.argsort(each.astype(np.float64))] for each in values)) else None
    if old.layout == "dense" and len(old.shape) <= MAX_PERMUTED_AXES:
        for axes in permutations(range(len(old.shape))):
            view = numbers.permuted(old, axes)
            if view.shape == new.shape and agree_in_order(view, new, lambda _done: None):
                return "transposed"
    return None


def _pair_joined_vectors(search: PairSearch, precision: str) -> None:
    """Vectors that were joined end to end, where no weight shows the way."""
    for whole, parts in ((search.new, search.old), (search.old, search.new)):
        starts = defaultdict(list)
        for name in _vectors(parts):
            start = fingerprints.bits(fingerprints.head(parts.tensors[name]), precision)
            # Zeros would fit anywhere.
            if start.min() != start.max():
                starts[start[:_START_ELEMENTS].tobytes()].append(name)
        for name in _vectors(whole) if starts else ():
            found = _parts_of(numbers.whole(whole.tensors[name]), starts, parts, precision)
            if len(found) > 1:
                is_fused = whole is search.new
                search.add(
                    TensorPair(found, (name,), "fused") if is_fused else TensorPair((name,), found, "split")
                )


def _vectors(side: CheckpointSide) -> list[str]:
    return [
        n
        for n, t in _numeric(side)
        if len(t.shape) == 1 and _START_ELEMENTS <= t.elements <= MAX_VECTOR_ELEMENTS
    ]


def _parts_of(
    values: NDArray[Any], starts: dict[bytes, list[str]], side: CheckpointSide, precision: str
) -> tuple[str, ...]:
    found: dict[str, None] = {}
    while len(values):
        names = starts.get(fingerprints.bits(values[:_START_ELEMENTS], precision).tobytes(), [])
        for name in [name for name in names if name in side.left and name not in found][:_MAX_TRIED_PARTS]:
            size = side.left[name].elements
            if size <= len(values) and agree(values[:size], numbers.whole(side.left[name])):
                found[name] = None
                values = values[size:]
                break
        else:
            return ()
    return tuple(found)
