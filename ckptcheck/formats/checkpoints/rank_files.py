"""One file for each rank: verl's `model_world_size_4_rank_0.pt`, fairseq's `-model_part-0`, and the like."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from ckptcheck.files.suffixes import WEIGHT_SUFFIXES
from ckptcheck.formats.checkpoints.file_readers import read_file
from ckptcheck.formats.checkpoints.partial import flat_tensors
from ckptcheck.formats.checkpoints.parts import by_name, read_table, side_by_side
from ckptcheck.formats.checkpoints.rank_names import (
    TENSOR_MARKS,
    WORLD_SIZE,
    RankSet,
    grid,
    model_set,
    rank_sets,
    require_ranks,
    tracked_folder,
)
from ckptcheck.formats.checkpoints.split_tensors import across_tensor_ranks, as_split, require_alike
from ckptcheck.formats.pickles.values import plain
from ckptcheck.records.checkpoint import Checkpoint, Shape, Tensor
from ckptcheck.records.errors import Fault
from ckptcheck.records.facts import Fact
from ckptcheck.records.facts.files import Broken
from ckptcheck.records.findings import Skipped
from ckptcheck.records.settings import setting
from ckptcheck.records.source import Source

_VERL_STEP = re.compile(r"global_step_(\d{1,18})")


def read(folder: Source, files: Mapping[str, Source], key: str | None) -> Checkpoint | None:
    if tracked := tracked_folder(files):
        folder, files = tracked, by_name(tracked)
    if "actor" in files and files["actor"].is_dir():
        actor = _read_folder(files["actor"], by_name(files["actor"]), key)
        if actor and "critic" in files and files["critic"].is_dir():
            _read_folder(files["critic"], by_name(files["critic"]), None)
        return actor
    return _read_folder(folder, files, key)


def read_set_of(file: Source, key: str | None) -> Checkpoint | None:
    """None where the file is the only one of its set."""
    folder = file.parent
    sets = rank_sets(by_name(folder) if folder.is_local else ())
    own = next((found for found in sets if file.name in found.members), None)
    checkpoint = _read_set(folder, own, key) if own else None
    return replace(checkpoint, source=file) if checkpoint else None


def _read_folder(folder: Source, files: Mapping[str, Source], key: str | None) -> Checkpoint | None:
    names = [name for name in files if name.endswith(WEIGHT_SUFFIXES)]
    model = model_set(names)
    checkpoint = _read_set(folder, model, key) if model else None
    if checkpoint is None:
        return None
    states = [found for found in rank_sets(names) if found != model]
    remarks = [fact for found in states for fact in _state_damage(folder, found, len(checkpoint.files))]
    saved = dict(checkpoint.saved)
    if step := _VERL_STEP.fullmatch(folder.name) or _VERL_STEP.fullmatch(folder.parent.name):
        saved.setdefault("global_step", int(step[1]))
    configs = (
        folder.child("huggingface").child("config.json"),
        files.get("config.json"),
        files.get("params.json"),
    )
    config = next((file for file in configs if file and file.is_file()), None)
    settings = checkpoint.settings or (read_table(config) if config else {})
    return replace(checkpoint, settings=settings, saved=saved, remarks=(*checkpoint.remarks, *remarks))


def _read_set(folder: Source, found: RankSet, key: str | None) -> Checkpoint | None:
    sample = read_file(folder.child(next(iter(found.members))), key)
    recorded = [_recorded_size(found, mark, sample) for mark in found.marks]
    sizes = [max(seen, stated or 0) for seen, stated in zip(found.sizes(), recorded, strict=True)]
    files = {numbers: folder.child(found.name_of(numbers)) for numbers in grid(folder, sizes)}
    if len(files) == 1 and not WORLD_SIZE.search(sample.source.name):
        return None
    require_ranks(folder, {file.name: file for file in files.values()})
    parts = side_by_side(lambda file: read_file(file, key), files.values(), folder)
    has_slices = any(mark in TENSOR_MARKS for mark in found.marks)
    is_split = has_slices or flat_tensors(sample) or any(t.layout == "shard" for t in sample.tensors.values())
    # Files that differ, and do not say how they were cut, may be stages of a pipeline or separate models.
    if not is_split and any(_shapes(part) != _shapes(sample) for part in parts):
        return None
    tensors = _joined(found, dict(zip(files, parts, strict=True)))
    remarks = list(parts[0].remarks)
    if None in recorded:
        why = "the files do not record how many there were"
        remarks.append(Skipped(f"whether {folder} lacks its last ranks", why, "file", matters=False))
    if not is_split and len(parts) > 1:
        why = "they do not say, and the first rank's shapes were taken"
        remarks.append(Skipped(f"whether the ranks in {folder} hold copies or slices", why, "tensors"))
    if flat := flat_tensors(parts[0]):
        why = "FSDP has flattened them, and only the training code can join them"
        remarks.append(Skipped(f"the shapes of the parameters in {folder}", why, "tensors", matters=False))
        tensors |= {n: as_split(tensors[n], 0, sum(part.tensors[n].elements for part in parts)) for n in flat}
    return as_one(folder, "rank-files", parts, tensors, remarks)


def _joined(found: RankSet, parts: Mapping[tuple[int, ...], Checkpoint]) -> dict[str, Tensor]:
    """First the shards of each tensor-parallel rank, and then those ranks."""
    by_rank: dict[int, list[Checkpoint]] = {}
    for numbers, part in parts.items():
        slices = [number for number, mark in zip(numbers, found.marks, strict=True) if mark in TENSOR_MARKS]
        by_rank.setdefault(slices[0] if slices else 0, []).append(part)
    ranks = [replace(shards[0], tensors=_across_shards(shards)) for shards in by_rank.values()]
    return across_tensor_ranks(ranks)


def _shapes(part: Checkpoint) -> dict[str, Shape]:
    return {name: tensor.shape for name, tensor in part.tensors.items()}


def as_one(
    folder: Source,
    format_name: str,
    parts: Sequence[Checkpoint],
    tensors: Mapping[str, Tensor],
    remarks: Sequence[Fact | Skipped],
) -> Checkpoint:
    """The first rank speaks for what was saved beside the weights."""
    first = parts[0]
    saved: dict[str, Any] = {
        name: "in each rank's file" if _is_optimizer_entry(name) else plain(node)
        for name, node in first.saved.items()
    }
    return replace(
        first,
        source=folder,
        format=format_name,
        tensors=tensors,
        files=tuple(part.source for part in parts),
        saved=saved,
        pickled=None,
        remarks=tuple(remarks),
    )


def _is_optimizer_entry(name: str) -> bool:
    return "optim" in name and not name.endswith("history")


def _recorded_size(found: RankSet, mark: str, sample: Checkpoint) -> int | None:
    if world := WORLD_SIZE.search("".join(found.pieces)):
        return int(world[1])
    if mark == "-model_part-" and type(size := setting(sample.settings, "model_parallel_size")) is int:
        return size
    return None


def _across_shards(parts: Sequence[Checkpoint]) -> dict[str, Tensor]:
    """A DTensor or a ShardedTensor has the model's shape in every rank's file."""
    require_alike(parts)
    first = parts[0].tensors
    return {
        name: as_split(tensor) if any(part.tensors[name].layout == "shard" for part in parts) else tensor
        for name, tensor in first.items()
    }


def _state_damage(folder: Source, found: RankSet, ranks: int) -> list[Fact]:
    sizes = found.sizes() if found.marks[1:] else [max(ranks, *found.sizes())]
    files = {name: folder.child(name) for name in map(found.name_of, grid(folder, sizes))}
    try:
        require_ranks(folder, files)
        side_by_side(read_file, files.values(), folder)
    except Fault as fault:
        if not isinstance(fault.fact, Broken):
            raise
        return [replace(fault.fact, intact_weights=folder.path)]
    return []
