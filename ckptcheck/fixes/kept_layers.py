"""A copy must not keep a layer and lose a part of what that layer computes with."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping

from ckptcheck.compare.matching import Match
from ckptcheck.compare.names import modules
from ckptcheck.conventions import buffer_names
from ckptcheck.conventions.general import WEIGHT_PART
from ckptcheck.records.facts import Fact
from ckptcheck.records.facts.edits import LearnedTensorsLost

_BELOW_LAYER = re.compile(r"(^|\.)((base_layer|lora_\w+|parametrizations)\..*|[^.]*)$")


def spoiled_layers(match: Match, drops: bool) -> Iterator[Fact]:
    """`drops` says whether the tensors that have no place are to be dropped."""
    path = match.checkpoint.path
    unasked = [
        name for name in match.unexpected if drops and _is_learned(name, match) and not match.allows(name)
    ]
    layers = _kept_layers(match) if unasked else {}
    lost = [name for name in unasked if _is_in_kept_layer(name, layers)]
    # No `--allow` makes a part of a weight stand for all of it.
    if parts := (*match.reinterpreted, *filter(WEIGHT_PART.search, lost)):
        yield LearnedTensorsLost(path, "weight parts", (), keys=match.stored(parts))
    elif adapter := tuple(name for name in lost if "lora_" in name):
        yield LearnedTensorsLost(path, "adapter", (), keys=match.stored(adapter))
    elif lost:
        yield LearnedTensorsLost(path, "other", modules(lost, match.old), keys=match.stored(lost))


def _is_learned(name: str, match: Match) -> bool:
    if WEIGHT_PART.search(name):
        return True
    is_buffer = name.endswith(buffer_names.UNTRAINED) or buffer_names.MASK.search(name)
    return "float" in match.old[name].dtype and not is_buffer


def _kept_layers(match: Match) -> dict[str, bool]:
    """Each module that holds a kept tensor itself, and whether that is its weight."""
    layers: dict[str, bool] = {}
    for name, other in match.pairs.items():
        *parents, _ = name.split(".")
        *new_parents, leaf = other.split(".")
        owners = [parents]
        # A wrapper, such as LoRA's `base_layer`, stands between the layer and its weight on one side only.
        if len(parents) > 1 and parents[-2:-1] == new_parents[-1:] != parents[-1:]:
            owners.append(parents[:-1])
        for owner in map(".".join, owners):
            layers[owner] = layers.get(owner, False) or leaf == "weight"
    for transfer in match.transfers:
        for name in transfer.old.stored():
            # Whatever wraps or stands for a layer's weight lies below that layer.
            layers[_BELOW_LAYER.sub("", name)] = True
    return layers


def _is_in_kept_layer(name: str, layers: Mapping[str, bool]) -> bool:
    """A module with a weight computes with all below it. Any other may hold whole parts, such as a head."""
    module = name.rpartition(".")[0]
    if module in layers:
        return True
    while module := module.rpartition(".")[0]:
        if layers.get(module):
            return True
    return False
