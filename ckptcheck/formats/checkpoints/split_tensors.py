"""The shapes that a model's tensors had before tensor, pipeline or expert parallelism cut them up."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence

from ckptcheck.records.checkpoint import Checkpoint, Tensor
from ckptcheck.records.errors import broken

# The layout of a tensor whose shape is the model's, and whose values lie in several ranks' files.
SPLIT = "split"

# The files do not record the axis. These are the parallel layers of Megatron, fairseq and fairscale.
_BY_ROWS = re.compile(
    r"(^|\.)(word_embeddings|embed_tokens|tok_embeddings|output_layer|output_projection|lm_head|output"
    r"|query_key_value|query|key_value|linear_(qkv|q|kv|q_proj|q_up_proj|kv_up_proj|fc1)|dense_h_to_4h"
    r"|(qkv|q|k|v)_proj|fc1|w[qkv13])\.(weight|bias)\d*$"
)
_BY_COLUMNS = re.compile(
    r"(^|\.)(attention\.dense|linear_proj|linear_fc2|dense_4h_to_h|out_proj|fc2|w[o2])\.weight\d*$"
)
LAYER_NUMBER = re.compile(r"(?<=\blayers\.)\d{1,9}(?=\.)")
EXPERT_NUMBER = re.compile(r"(?<=\blocal_experts\.)\d{1,9}(?=\.)|(?<=\bexperts\.linear_fc\d\.weight)\d{1,9}$")


def as_split(tensor: Tensor, axis: int | None = None, size: int = 0) -> Tensor:
    shape = tensor.shape if axis is None else (*tensor.shape[:axis], size, *tensor.shape[axis + 1 :])
    return Tensor(shape, tensor.dtype, layout=SPLIT)


def across_tensor_ranks(parts: Sequence[Checkpoint]) -> dict[str, Tensor]:
    first = parts[0].tensors
    require_alike(parts)
    if len(parts) == 1:
        return dict(first)
    tensors = {}
    for name, tensor in first.items():
        axis = _axis(name, first)
        if axis is None or axis >= len(tensor.shape):
            tensors[name] = tensor
        else:
            tensors[name] = as_split(tensor, axis, sum(part.tensors[name].shape[axis] for part in parts))
    return tensors


def require_alike(parts: Sequence[Checkpoint]) -> None:
    """The ranks of one group hold parts of the same tensors."""
    first = {name: len(tensor.shape) for name, tensor in parts[0].tensors.items()}
    for part in parts[1:]:
        if {name: len(tensor.shape) for name, tensor in part.tensors.items()} != first:
            advice = "Copy the folder again; its files come from different saves"
            raise broken(part.source, f"holds other tensors than {parts[0].source}", advice)


def in_turn(stages: Iterable[Mapping[str, Tensor]], number: re.Pattern[str]) -> dict[str, Tensor]:
    """Each rank counts its own layers, or experts, from 0."""
    tensors: dict[str, Tensor] = {}
    # Of each stack, by the start of its names.
    lengths: dict[str, int] = {}
    for stage in stages:
        before = dict(lengths)
        for name, tensor in stage.items():
            found = number.search(name)
            if found is None:
                tensors.setdefault(name, tensor)
                continue
            stack = name[: found.start()]
            place = before.get(stack, 0) + int(found[0])
            lengths[stack] = max(lengths.get(stack, 0), place + 1)
            tensors[f"{stack}{place}{name[found.end() :]}"] = tensor
    return tensors


def _axis(name: str, tensors: Mapping[str, Tensor]) -> int | None:
    # Llama 1 and 2 cut their table by columns, and Llama 3 by rows.
    if name == "tok_embeddings.weight" and "norm.weight" in tensors:
        return int(tensors[name].shape[1:] != tensors["norm.weight"].shape)
    if _BY_COLUMNS.search(name):
        return 1
    return 0 if _BY_ROWS.search(name) else None
