"""Tell a part of a model from a whole one: one rank's shard, flattened parameters, empty placeholders."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from typing import Any

from ckptcheck.formats.checkpoints.parts import SHARD_NAME
from ckptcheck.formats.checkpoints.rank_names import WORLD_SIZE
from ckptcheck.records.checkpoint import Checkpoint, Tensor
from ckptcheck.records.errors import Fault
from ckptcheck.records.facts import Fact
from ckptcheck.records.facts.files import OneRank, OneShard, Partial
from ckptcheck.records.settings import HIDDEN_SIZE_NAMES
from ckptcheck.records.source import Source

_FLAT_NAME = re.compile(r"(^|\.)_?flat_param(_\d+)?$")
_WORD_TABLE = re.compile(r"(^|\.)(embed_tokens|word_embeddings|tok_embeddings|wte|embed_in|lm_head)\.weight$")
# Not the number of a module's own place in a Sequential, whose neighbours are of other kinds.
_LAYER_NUMBER = re.compile(r"(?<![^.])\d+(?=\.(?!weight$))")
# No model normalises features that are wider than this many times its hidden size.
MAX_VECTOR_WIDTHS = 16
_ZERO_OPTIMIZER = re.compile(r".*zero_pp_rank_\d+.*_optim_states\.pt")
# Tensor parallelism leaves no mark inside a file: `consolidated.01.pth`, `mp_rank_01/model_optim_rng.pt`.
_RANK_IN_PATH = re.compile(r"(consolidated\.|mp_rank_)(\d+)(?=[^/]*(/[^/]*)?$)")


def refuse_rank_file(file: Source) -> None:
    """For files that make no sense alone, and so cannot be read first."""
    if file.name.endswith(".distcp") or file.name == ".metadata":
        raise Fault(Partial(file.path, "distributed file", file.parent.path))
    if _ZERO_OPTIMIZER.fullmatch(file.name):
        raise Fault(Partial(file.path, "zero optimizer", file.parent.path))
    if (world := WORLD_SIZE.search(file.name)) and int(world[1]) > 1:
        raise Fault(Partial(file.path, "rank file", file.parent.path))


def refuse_partial(checkpoint: Checkpoint) -> None:
    path, folder, tensors = checkpoint.path, checkpoint.source.parent.path, checkpoint.tensors
    if names := [name for name, tensor in tensors.items() if tensor.layout == "shard"]:
        raise Fault(Partial(path, "rank's part", folder, tensors, keys=tuple(names)))
    if names := _placeholders(tensors):
        is_zero = "param_shapes" in checkpoint.saved
        raise Fault(
            Partial(
                path, "zero placeholders" if is_zero else "placeholders", folder, tensors, keys=tuple(names)
            )
        )
    if checkpoint.format == "rank-files":
        return
    if names := flat_tensors(checkpoint):
        raise Fault(Partial(path, "flattened", folder, tensors, keys=tuple(names)))
    if names := _flat_slices(tensors, checkpoint.settings or {}):
        raise Fault(Partial(path, "flat slice", folder, tensors, keys=tuple(names)))


def signs_of_a_part(checkpoint: Checkpoint) -> Iterator[Fact]:
    """What leaves the names and shapes of use, so that the check can go on."""
    source, tensors = checkpoint.source, checkpoint.tensors
    if names := [name for name, tensor in tensors.items() if tensor.layout == "meta"]:
        yield Partial(source.path, "meta", source.parent.path, tensors, keys=tuple(names))
    if (shard := SHARD_NAME.fullmatch(source.name)) and int(shard[3]) > len(checkpoint.files):
        yield OneShard(source.path, int(shard[3]), source.parent.path, severity="note")
    elif len(checkpoint.files) < 2 and (other := _other_rank(source)):
        yield OneRank(source.path, other, severity="warning")


def _placeholders(tensors: Mapping[str, Tensor]) -> list[str]:
    """Observers, absent biases and device markers are empty on purpose; two empty weights are not."""
    empty = [name for name, tensor in tensors.items() if tensor.shape == (0,) and tensor.layout != "lazy"]
    weights = sum(name.rpartition(".")[2] == "weight" for name in empty)
    return empty if weights > 1 or len(empty) == len(tensors) > 1 else []


def flat_tensors(checkpoint: Checkpoint) -> list[str]:
    tensors = checkpoint.tensors
    if names := [name for name in tensors if "flat_param" in name and _FLAT_NAME.search(name)]:
        return names
    if any(len(tensor.shape) > 1 for tensor in tensors.values()):
        return []
    # With `use_orig_params` the names stay, and each matrix becomes a slice that is unlike its bias.
    biases = {name: tensors.get(f"{name[:-6]}bias") for name in tensors if name.endswith(".weight")}
    is_sliced = any(bias and bias.shape != tensors[name].shape for name, bias in biases.items())
    return list(tensors) if is_sliced or any("_fsdp_wrapped_module" in name for name in tensors) else []


def _flat_slices(tensors: Mapping[str, Tensor], settings: Mapping[str, Any]) -> list[str]:
    """The vectors that stand where the config, or the same weight of another layer, shows a table."""
    lengths = {
        name: tensor.shape[0]
        for name, tensor in tensors.items()
        if len(tensor.shape) == 1 and name.endswith(".weight") and _is_plain(tensor)
    }
    if not lengths:
        return []
    # A healthy vector scales the features that go into some table, or come out of one.
    sides = {side for tensor in tensors.values() if len(tensor.shape) > 1 for side in tensor.shape}
    sides |= {value for value in settings.values() if type(value) is int and value}
    odd = {name for name, length in lengths.items() if length not in sides}
    tables = {_in_any_layer(name) for name, tensor in tensors.items() if odd and len(tensor.shape) > 1}
    widths = [settings[name] for name in HIDDEN_SIZE_NAMES if type(settings.get(name)) is int]

    def is_slice(name: str) -> bool:
        if "vocab_size" in settings and _WORD_TABLE.search(name):
            return True
        is_too_long = bool(widths) and lengths[name] > MAX_VECTOR_WIDTHS * max(widths)
        return name in odd and (is_too_long or _in_any_layer(name) in tables)

    return list(filter(is_slice, lengths))


def _is_plain(tensor: Tensor) -> bool:
    """Quantized weights are packed flat on purpose."""
    return tensor.layout == "dense" and tensor.dtype in ("float16", "bfloat16", "float32", "float64")


def _in_any_layer(name: str) -> str:
    return _LAYER_NUMBER.sub("*", name)


def _other_rank(source: Source) -> str | None:
    found = _RANK_IN_PATH.search(source.path) if source.is_local else None
    if found is None:
        return None
    rank = str(int(not int(found[2]))).zfill(len(found[2]))
    other = source.path[: found.start(2)] + rank + source.path[found.end(2) :]
    return other if os.path.exists(other) else None
