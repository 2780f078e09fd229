"""A Megatron save: a tracker names `iter_N`, which holds `mp_rank_<tensor>[_<pipeline>][_<expert>]` folders.

In the newer `torch_dist` format, `iter_N` is a distributed save with the run's arguments in `common.pt`.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ckptcheck.formats.checkpoints import distributed
from ckptcheck.formats.checkpoints.file_readers import read_file
from ckptcheck.formats.checkpoints.parts import by_name, side_by_side
from ckptcheck.formats.checkpoints.rank_files import as_one
from ckptcheck.formats.checkpoints.rank_names import grid, require_ranks, tracked_folder
from ckptcheck.formats.checkpoints.split_tensors import (
    EXPERT_NUMBER,
    LAYER_NUMBER,
    across_tensor_ranks,
    in_turn,
)
from ckptcheck.formats.checkpoints.torch_tensors import TensorReader
from ckptcheck.formats.pickles.values import mapping, plain
from ckptcheck.records.checkpoint import Checkpoint, Tensor
from ckptcheck.records.errors import broken
from ckptcheck.records.source import Source

MAX_NESTING = 4
PARALLEL_SIZES = ("tensor_model_parallel_size", "pipeline_model_parallel_size", "expert_model_parallel_size")

# The second spelling is NeMo's.
_RANK_FOLDER = re.compile(r"(?:mp|tp)_rank_(\d\d)(?:_(?:pp_rank_)?(\d{3}))?(?:_(\d{3}))?")
_RANK_FILES = ("model_optim_rng.pt", "model_rng.pt", "model_weights.ckpt")
# With a virtual pipeline, a rank has several chunks of the model.
_CHUNK = re.compile(r"model\d{0,4}")


def read(folder: Source, files: Mapping[str, Source], key: str | None) -> Checkpoint | None:
    if tracked := tracked_folder(files):
        folder, files = tracked, by_name(tracked)
    if "common.pt" in files and (checkpoint := distributed.read(folder, files, key)):
        common = read_file(files["common.pt"])
        saved = {name: plain(node) for name, node in common.saved.items() if "optim" not in name}
        saved |= {"optimizer": "in the shards"} if "optimizer" in common.saved else {}
        return replace(checkpoint, settings=common.settings, saved={**saved, **checkpoint.saved})
    return read_ranks(folder, files, key)


def read_ranks(
    folder: Source, files: Mapping[str, Source], key: str | None, settings: Mapping[str, Any] | None = None
) -> Checkpoint | None:
    """`settings` are for files that do not hold their own."""
    ranks = {name: found for name in files if (found := _RANK_FOLDER.fullmatch(name))}
    if not ranks:
        return None
    held = (files[name].child(file) for name in ranks for file in _RANK_FILES)
    sample = next((file for file in held if file.is_file()), None)
    if sample is None:
        raise broken(folder, f"has no {_RANK_FILES[0]} in its ranks' folders, as when a save is cut off")
    sizes = _sizes(list(ranks.values()), settings or read_file(sample).settings)
    names = {numbers: _folder_name(numbers, sizes, sample.parent.name) for numbers in grid(folder, sizes)}
    sources = {f"{name}/{sample.name}": folder.child(name).child(sample.name) for name in names.values()}
    require_ranks(folder, sources)
    parts = dict(zip(names, side_by_side(lambda f: read_file(f, key), sources.values(), folder), strict=True))
    first = parts[0, 0, 0]
    for part in parts.values():
        if (step := plain(part.saved.get("iteration"))) != plain(first.saved.get("iteration")):
            advice = "Copy the folder again; its files come from different saves"
            raise broken(part.source, f"is of iteration {step}, unlike {first.source}", advice)
    chunks = [] if key else sorted(filter(_CHUNK.fullmatch, _root(first)), key=lambda name: (len(name), name))
    stages = (_stage(parts, sizes, stage, chunk) for chunk in chunks or [""] for stage in range(sizes[1]))
    whole = as_one(folder, "megatron", list(parts.values()), in_turn(stages, LAYER_NUMBER), first.remarks)
    saved = {name: value for name, value in whole.saved.items() if name not in chunks}
    return replace(whole, saved=saved, key=key, other_keys={}, opaque=())


def _sizes(ranks: Sequence[re.Match[str]], settings: Mapping[str, Any]) -> list[int]:
    """Of tensor, pipeline and expert parallelism: as saved, or else as far as the folders show."""
    stated = [size if type(size := settings.get(name)) is int else 1 for name in PARALLEL_SIZES]
    seen = [max(int(found[place] or 0) for found in ranks) + 1 for place in (1, 2, 3)]
    if stated[1] == 1 and stated[2] > 1:
        seen = [seen[0], 1, seen[1]]
    elif any(found[2] for found in ranks):
        seen[1] = max(seen[1], 2)
    return list(map(max, stated, seen))


def _folder_name(numbers: Sequence[int], sizes: Sequence[int], like: str) -> str:
    if like.startswith("tp_"):
        return f"tp_rank_{numbers[0]:02d}_pp_rank_{numbers[1]:03d}"
    further = (f"_{number:03d}" for number, size in zip(numbers[1:], sizes[1:], strict=True) if size > 1)
    return f"mp_rank_{numbers[0]:02d}{''.join(further)}"


def _stage(
    parts: Mapping[tuple[int, ...], Checkpoint], sizes: Sequence[int], stage: int, chunk: str
) -> dict[str, Tensor]:
    groups = ([parts[rank, stage, expert] for rank in range(sizes[0])] for expert in range(sizes[2]))
    return in_turn(
        (across_tensor_ranks([_chunk(p, chunk) for p in group]) for group in groups), EXPERT_NUMBER
    )


def _root(part: Checkpoint) -> dict[str, Any]:
    entries = mapping(part.pickled.root) if part.pickled else None
    return {str(name): node for name, node in (entries or {}).items()}


def _chunk(part: Checkpoint, chunk: str) -> Checkpoint:
    if not chunk or part.pickled is None:
        return part
    reader = TensorReader(part.source, part.pickled.storages)
    return replace(part, tensors=dict(_nested(reader, _root(part).get(chunk), (), set())))


def _nested(
    reader: TensorReader, node: Any, path: tuple[str, ...], seen: set[int]
) -> Iterator[tuple[str, Tensor]]:
    """The older models save a dict for each module, and not one flat state dict."""
    if (tensor := reader.tensor(node)) is not None:
        yield ".".join(path), tensor
    elif len(path) <= MAX_NESTING and id(node) not in seen:
        seen.add(id(node))
        for name, child in (mapping(node) or {}).items():
            if not str(name).endswith("_extra_state"):
                yield from _nested(reader, child, (*path, str(name)), seen)
