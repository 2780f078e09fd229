"""Adapters and other new modules, which a lenient load leaves for the script to train."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from dataclasses import replace

from ckptcheck.compare.differences import Absent, LeftOver
from ckptcheck.compare.matching import Match
from ckptcheck.compare.rebuilds import about
from ckptcheck.records.facts import Fact

_NUMBER = re.compile(r"\d+")
# What a layer is made of, as opposed to what was added to it.
_PARTS_OF_A_LAYER = re.compile(r"weight|bias|running_|num_batches")
_HEAD = re.compile(r"head|class|logit|score|(^|[._])(fc|cls)", re.I)
_ADD_ON = re.compile(r"emb|prompt|prefix|token|adapter|lora", re.I)


def with_new_modules(differences: Sequence[Fact], trained: Collection[str] | None) -> list[Fact]:
    """`trained` is None where the script stopped before it could be seen what it trains."""
    told: list[Fact] = []
    # Those that a setting explains are no longer a difference of their own.
    spare = [name for each in differences if _is_plain(each, LeftOver) for name in each.keys]
    for difference in differences:
        if not (isinstance(difference, Absent) and (_is_plain(difference, Absent) or _is_add_on(difference))):
            told.append(difference)
            continue
        new = _new(difference.names, difference.match, trained)
        is_partly_head = difference.is_new_head and len(new) < len(difference.names)
        if not new or is_partly_head or _may_be_renamed(spare, new, difference.match):
            told.append(difference)
            continue
        if lost := [name for name in difference.names if name not in new]:
            told.append(about(difference, lost))
        is_sure = trained is not None or any(each.is_error for each in differences if each is not difference)
        told.append(
            replace(
                difference,
                names=list(new),
                keys=tuple(new),
                are_new_modules=True,
                is_new_head=False,
                severity="note" if is_sure else "warning",
            )
        )
    return told


def _is_plain(difference: Fact, kind: type) -> bool:
    return isinstance(difference, kind) and difference.is_error and not difference.circumstances


def _is_add_on(difference: Absent) -> bool:
    """It stands where a head would, but is a learned input or an adapter, and no layer that gives scores."""
    if not difference.is_new_head or any(map(_HEAD.search, difference.names)):
        return False
    return all(_ADD_ON.search(name) for name in difference.names if _leaf(name) == "weight")


def _new(absent: Sequence[str], match: Match, trained: Collection[str] | None) -> dict[str, None]:
    converted = (name for transfer in match.transfers for name in transfer.new.stored())
    filled = {*match.pairs.values(), *converted}
    kinds = {_kind(name) for name in filled}
    layers = {_owner(name) for name in filled}
    # Another layer of a stack that was saved is a hole in it, and so is the bias of a saved weight.
    new = [
        name
        for name in absent
        if _kind(name) not in kinds and not (_owner(name) in layers and _PARTS_OF_A_LAYER.match(_leaf(name)))
    ]
    if trained is not None:
        learning = {_owner(name) for name in new if name in trained}
        new = [name for name in new if _owner(name) in learning]
    size, base = (sum(match.new[name].elements for name in side) for side in (new, filled))
    weights = [
        name for old, name in match.pairs.items() if old not in match.renamed and match.new[name].shape[1:]
    ]
    is_frozen = trained is not None and 2 * sum(name in trained for name in weights) < len(weights)
    roots = {name.partition(".")[0] for name in filled}
    is_inside = any(name.partition(".")[0] in roots and _NUMBER.search(name) for name in new)
    # Over a base that is trained too, an addition must lie within it and be small beside it.
    return dict.fromkeys(new) if is_frozen or (is_inside and 4 * size <= base) else {}


def _may_be_renamed(spare: Sequence[str], new: Collection[str], match: Match) -> bool:
    """Saved tensors with no place are harmless only as a part of their own, such as a pretraining head."""
    roots = {name.partition(".")[0] for name in match.pairs}
    shapes = {match.new[name].shape for name in new if len(match.new[name].shape) > 1}
    saved = match.checkpoint.tensors
    return any(name.partition(".")[0] in roots or saved[name].shape in shapes for name in spare)


def _kind(name: str) -> str:
    return _NUMBER.sub("#", name)


def _owner(name: str) -> str:
    return name.rpartition(".")[0]


def _leaf(name: str) -> str:
    return name.rpartition(".")[2]
