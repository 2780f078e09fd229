"""Account for the tensors whose numbers have no partner: ties, constant buffers, and real differences."""

from __future__ import annotations

import re
from collections import defaultdict
from typing import Literal

from ckptcheck.commands.same.sides import CheckpointSide, PairSearch
from ckptcheck.compare.renaming import find_renaming
from ckptcheck.compare.same.names import NameGuide, template
from ckptcheck.conventions.buffer_names import MASK
from ckptcheck.formats.checkpoints import fingerprints
from ckptcheck.formats.checkpoints.distances import comparable
from ckptcheck.formats.checkpoints.equality import agree_in_order
from ckptcheck.formats.checkpoints.scanning import distances
from ckptcheck.records.checkpoint import Checkpoint
from ckptcheck.records.sameness import TensorPair
from ckptcheck.records.settings import setting

# Buffers that a model works out for itself.
_COMPUTED = re.compile(
    r"(^|\.)(position_ids|token_type_ids|inv_freq|rope\.freqs|freqs_cis|(cos|sin)_cached|masked_bias"
    r"|_float_tensor|version|num_batches_tracked|relative_position_index|relative_coords_table)$"
)
_OUTPUT_LAYER = re.compile(r"(^|\.)(lm_head|output|head)\.weight$")
_MAX_TRIED_TIES = 4


def account_for_the_rest(search: PairSearch, old: Checkpoint, new: Checkpoint) -> dict[str, str]:
    """Returns the tensors of which nothing can be said, each with a few words on why."""
    unread = _set_aside_unreadable(search)
    _add_changed(search, NameGuide(search.pairs).likely(search.old.left, search.new.left))
    for side, other in ((search.old, new), (search.new, old)):
        ties = _ties(side, may_tie_output=setting(other.settings, "tie_word_embeddings") is not False)
        for name in list(side.left):
            if name in ties or _is_constant_buffer(name, side):
                search.add(_alone(name, side is search.old, "tie" if name in ties else "buffer"))
    _add_changed(search, list(find_renaming(search.old.left, search.new.left).items()))
    for side in (search.old, search.new):
        for name in list(side.left):
            search.add(_alone(name, side is search.old))
    return unread


def _alone(name: str, is_old: bool, excuse: Literal["tie", "buffer"] | None = None) -> TensorPair:
    if is_old:
        return TensorPair((name,), (), "lost", excuse=excuse)
    return TensorPair((), (name,), "new", excuse=excuse)


def _set_aside_unreadable(search: PairSearch) -> dict[str, str]:
    """Those, and the tensors of the other side that they may stand for."""
    unread: dict[str, str] = {}
    sides = ((search.old, search.new), (search.new, search.old))
    unpaired = [
        {name: why for name, why in side.unreadable.items() if name in side.left or name not in side.tensors}
        for side, _ in sides
    ]
    for (side, other), names in zip(sides, unpaired, strict=True):
        sizes = {side.stored[name].elements: why for name, why in names.items()}
        for name, why in names.items():
            unread[name] = why
            side.left.pop(name, None)
        for name in list(other.left):
            if cause := names.get(name) or sizes.get(other.stored[name].elements):
                unread[name] = cause
                del other.left[name]
    return unread


def _add_changed(search: PairSearch, names: list[tuple[str, str]]) -> None:
    tensors = {old: (search.old.tensors[old], search.new.tensors[new]) for old, new in names}
    found = distances({old: both for old, both in tensors.items() if comparable(*both)})
    for old, new in names:
        distance = found.get(old)
        # Fingerprints tell apart what equals does not: the signs of zeros, and an integer from its float.
        if distance and distance.equal:
            search.confirm([(old, new)])
        if old in search.old.left:
            search.add(TensorPair((old,), (new,), "changed", distance=distance))


def _ties(side: CheckpointSide, may_tie_output: bool) -> set[str]:
    """Those that are only a second name for a tensor that has its partner."""
    wanted = {tensor.shape for tensor in side.left.values()}
    paired = {n: t for n, t in side.tensors.items() if n not in side.left and t.shape in wanted}
    shared = {tensor.identity for tensor in paired.values()} - {None}
    copies = defaultdict(list)
    for name, tensor in paired.items():
        copies[tensor.shape, fingerprints.head(tensor).tobytes()].append(name)
    ties = set()
    for name, tensor in side.left.items():
        if not may_tie_output and _OUTPUT_LAYER.search(name):
            continue
        alike = copies.get((tensor.shape, fingerprints.head(tensor).tobytes()), [])[:_MAX_TRIED_TIES]
        if tensor.identity in shared or any(_is_stored_twice(name, other, side) for other in alike):
            ties.add(name)
    return ties


def _is_stored_twice(name: str, other: str, side: CheckpointSide) -> bool:
    """A layer that was repeated is no tie, and neither are two tensors of zeros."""
    tensor = side.tensors[name]
    if template(name) == template(other) or not agree_in_order(
        tensor, side.tensors[other], lambda _done: None
    ):
        return False
    return not fingerprints.has_two_values(tensor)


def _is_constant_buffer(name: str, side: CheckpointSide) -> bool:
    tensor = side.tensors[name]
    if _COMPUTED.search(name):
        return True
    # A layer's bias or a mask token can have such a name, but is no matrix.
    is_matrix = sum(size > 1 for size in tensor.shape) > 1
    is_named = bool(MASK.search(name)) or name.endswith(".tril")
    return is_named and is_matrix and fingerprints.has_two_values(tensor)
