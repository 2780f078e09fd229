"""A DeepSpeed folder: `latest` names a subfolder of `*_model_states.pt` and `*_optim_states.pt` files.

Up to ZeRO stage 2, one model file holds whole weights. In stage 3 it has only their shapes: each parameter
is cut into equal parts, and a rank's parts follow each other in the flat float32 groups of its optimizer.
"""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from ckptcheck.files.text import head_text
from ckptcheck.formats.checkpoints.file_readers import read_file
from ckptcheck.formats.checkpoints.joined import Joined, Stretch, window
from ckptcheck.formats.checkpoints.parts import (
    MAX_PARTS,
    by_name,
    join,
    named_parts,
    require_all,
    side_by_side,
)
from ckptcheck.formats.checkpoints.torch_tensors import MALFORMED, TensorReader, as_shape
from ckptcheck.formats.pickles.values import mapping, sequence
from ckptcheck.records.checkpoint import ITEM_BYTES, Checkpoint, Shape, Tensor
from ckptcheck.records.errors import CannotCheck, Fault, broken, over_limit
from ckptcheck.records.facts import Fact
from ckptcheck.records.facts.files import Broken, Partial
from ckptcheck.records.findings import Skipped
from ckptcheck.records.source import Source

MAX_TAG_BYTES = 255

_WHOLE_MODEL = "mp_rank_00_model_states.pt"
_RANK_MODEL = "zero_pp_rank_{}_mp_rank_00_model_states.pt"
_RANK_OPTIMIZER = re.compile(r"(\w+_)?zero_pp_rank_\d+_?mp_rank_00_optim_states\.pt")
_EXPERT = re.compile(r"(layer_\d+_)?expert_\d+_mp_rank_00_model_states\.pt")
_MODEL_PARALLEL = re.compile(r".*mp_rank_01_model_states\.pt|layer_\d+-(model_\d+-)?model_states\.pt")
_STATES = re.compile(r".*mp_rank_\d+_(model|optim)_states\.pt")


def read(folder: Source, files: Mapping[str, Source], key: str | None) -> Checkpoint | None:
    tagged = tagged_folder(files)
    if tagged is not None:
        folder, files = tagged, by_name(tagged)
    if not any(map(_STATES.fullmatch, files)):
        return None
    if any(map(_MODEL_PARALLEL.fullmatch, files)):
        raise CannotCheck(
            f"{folder} is a DeepSpeed save with tensor or pipeline parallelism, which only the training "
            "code can join; convert it with that code, and check the result"
        )
    is_stage_3 = _WHOLE_MODEL not in files and any(re.match(r"zero_pp.*_model_", name) for name in files)
    first = _RANK_MODEL.format(0) if is_stage_3 else _WHOLE_MODEL
    if first not in files:
        raise broken(folder, f"lacks {first}", "Copy the missing file, or use an earlier checkpoint")
    model = read_file(files[first], key)
    others = {name: size for name, size in model.other_keys.items() if name != "frozen_param_fragments"}
    model = replace(model, other_keys=others)
    ranks = _rank_files(folder, files, model)
    if is_stage_3:
        return replace(_gathered(folder, files, model, ranks), source=folder, format="deepspeed")
    experts = [read_file(file) for name, file in files.items() if _EXPERT.fullmatch(name)]
    whole = join(folder, [model, *experts], model.key)
    remarks = (*whole.remarks, *_check_optimizers(folder, model, ranks))
    return replace(whole, format="deepspeed", remarks=remarks)


def recorded_shapes(checkpoint: Checkpoint, entry: str = "param_shapes") -> dict[str, Shape]:
    node = checkpoint.saved.get(entry)
    try:
        groups = [mapping(group) or {} for group in sequence(node) or [node]]
        return {str(name): as_shape(shape) for group in groups for name, shape in group.items()}
    except MALFORMED:
        raise broken(checkpoint.source, f"is damaged: its {entry} are not shapes") from None


def tagged_folder(files: Mapping[str, Source]) -> Source | None:
    """The save that `latest` names, which is the one that a resume takes."""
    pointer = files.get("latest")
    if pointer is None or not pointer.is_file():
        return None
    tag = (head_text(pointer, MAX_TAG_BYTES) or "").strip()
    if not tag or not tag.isprintable() or pointer.size() > MAX_TAG_BYTES:
        return None
    (folder,) = named_parts(pointer, [tag])
    if not folder.is_dir() and tag.startswith("global_step"):
        raise broken(pointer, f"names {tag}, which is not there", "Write the name of an intact save into it")
    return folder if folder.is_dir() else None


def _rank_files(folder: Source, files: Mapping[str, Source], model: Checkpoint) -> list[Source]:
    """The optimizer file that each rank should have written; empty where none has."""
    names = [name for name in files if _RANK_OPTIMIZER.fullmatch(name)]
    if not names:
        return []
    recorded = model.saved.get("dp_world_size")
    ranks = recorded if type(recorded) is int and recorded > 0 else len(names)
    if ranks > MAX_PARTS:
        raise over_limit(folder, "ranks", MAX_PARTS)
    return [folder.child(re.sub(r"(?<=pp_rank_)\d+", str(rank), names[0])) for rank in range(ranks)]


def _read_ranks(folder: Source, ranks: Sequence[Source]) -> list[Checkpoint]:
    require_all(folder, ranks)
    return side_by_side(read_file, ranks, folder)


def _check_optimizers(folder: Source, model: Checkpoint, ranks: Sequence[Source]) -> list[Fact | Skipped]:
    try:
        _read_ranks(folder, ranks)
    except Fault as fault:
        if not isinstance(fault.fact, Broken):
            raise
        return [replace(fault.fact, intact_weights=model.path)]
    return []


def _gathered(
    folder: Source, files: Mapping[str, Source], model: Checkpoint, ranks: Sequence[Source]
) -> Checkpoint:
    if not ranks:
        raise Fault(Partial(folder.path, "zero without ranks", folder.path))
    model_files = [folder.child(_RANK_MODEL.format(rank)) for rank in range(len(ranks))]
    frozen = recorded_shapes(model, "frozen_param_shapes")
    # Without frozen parameters, the other ranks' model files repeat the first.
    models = _read_ranks(folder, model_files if frozen else [f for f in model_files if f.name in files])
    try:
        found = _trained(folder, recorded_shapes(model), _read_ranks(folder, ranks))
        found |= {name: _frozen(name, shape, models) for name, shape in frozen.items()}
        ties = mapping(model.saved.get("shared_params")) or {}
        found |= {copy: found[original] for copy, original in ties.items() if original in found}
    except MALFORMED:
        raise broken(folder, "is damaged: its ranks' files do not hold the parts that it lists") from None
    buffers = {name: tensor for name, tensor in model.tensors.items() if tensor.shape != (0,)}
    tensors = {name: t for name in (*model.tensors, *found) if (t := found.get(name, buffers.get(name)))}
    return replace(model, tensors=tensors, files=(*(each.source for each in models), *ranks), pickled=None)


def _trained(folder: Source, shapes: Mapping[str, Shape], ranks: Sequence[Checkpoint]) -> dict[str, Tensor]:
    groups = [_flat_groups(rank) for rank in ranks]
    dtype = groups[0][0].dtype
    flat = [[_stretch(group) for group in rank] for rank in groups]
    tensors, offset = {}, 0
    for name, shape in shapes.items():
        part = -(-math.prod(shape) // len(ranks)) * ITEM_BYTES[dtype]
        parts = [stretch for rank in flat for stretch in window(rank, offset, part)]
        tensors[name] = Tensor(shape, dtype, Joined(parts) if parts else None)
        offset += part
    for rank, stretches in zip(ranks, flat, strict=True):
        if (held := sum(stretch.length for stretch in stretches)) != offset:
            raise broken(
                rank.source,
                f"holds {held} bytes of weights, and one of {len(ranks)} ranks should hold {offset}",
                f"Copy {folder} again; its files come from different saves",
            )
    return tensors


def _flat_groups(rank: Checkpoint) -> list[Tensor]:
    groups = _lookup(rank, "optimizer_state_dict", "fp32_flat_groups")
    return [_tensor(rank, group) for group in groups]


def _frozen(name: str, shape: Shape, models: Sequence[Checkpoint]) -> Tensor:
    fragments = [_tensor(model, _lookup(model, "frozen_param_fragments", name)) for model in models]
    if sum(fragment.elements for fragment in fragments) < math.prod(shape):
        raise ValueError
    return Tensor(shape, fragments[0].dtype, Joined([_stretch(fragment) for fragment in fragments]))


def _lookup(file: Checkpoint, *path: str) -> Any:
    node = file.pickled.root if file.pickled else None
    for step in path:
        node = (mapping(node) or {})[step]
    return node


def _tensor(file: Checkpoint, node: Any) -> Tensor:
    tensor = TensorReader(file.source, file.pickled.storages if file.pickled else {}).tensor(node)
    if tensor is None:
        raise ValueError
    return tensor


def _stretch(flat: Tensor) -> Stretch:
    if flat.storage is None:
        raise ValueError
    width = ITEM_BYTES[flat.dtype]
    return Stretch(flat.storage, flat.offset * width, flat.elements * width)
