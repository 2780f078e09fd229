"""A folder that holds a checkpoint. Each layout has `read(folder, files, key) -> Checkpoint | None`."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import replace
from importlib import import_module

from ckptcheck.files.suffixes import WEIGHT_SUFFIXES
from ckptcheck.formats.checkpoints.companions import with_companions
from ckptcheck.formats.checkpoints.file_readers import read_file, reader_for
from ckptcheck.formats.checkpoints.hub_folder import entry_files
from ckptcheck.formats.checkpoints.parts import SHARD_NAME, by_name
from ckptcheck.formats.checkpoints.rank_names import FAIRSEQ_PART, rank_sets
from ckptcheck.records.checkpoint import Checkpoint
from ckptcheck.records.errors import NoCheckpoint, SeveralCheckpoints
from ckptcheck.records.findings import Skipped
from ckptcheck.records.locking import lockable
from ckptcheck.records.source import Source
from ckptcheck.records.wording import listing

# Tried in this order. A folder that none of them knows is searched for loose files.
LAYOUTS = ("pipeline", "hub_folder", "nemo_folder", "megatron", "distributed", "zero", "rank_files")
# A lock describes these file by file, since git may hold their configs, and any other layout as one.
_OF_SEPARATE_FILES = ("pipeline", "hub_folder")

SAVE_FOLDER = re.compile(
    r"(tmp[-_])?((checkpoint|ckpt|(global_?)?step|iter|epoch|snapshot)s?[-_=.]?\d.*|.*\.ckpt|\d+|last|latest)"
)
_NOT_WEIGHTS = re.compile(
    r"(^|[-_.])(optim(izer)?s?|(lr_)?scheduler|scaler|sampler|rng_state|random_states|training_args)([-_.\d]|$)"
)
_MARKS_A_WHOLE_FOLDER = re.compile(
    r"model_index\.json|.*\.distcp|pytorch_model_fsdp_0|global_step\d+|.*_model_states\.pt"
    r"|mp_rank_[\d_]+|model_world_size_.*|consolidated\.01\.pth|latest_checkpointed_iteration\.txt"
)
_NAMES_WEIGHTS = re.compile("model|weight|param|ckpt|checkpoint|adapter")
_USUAL_NAME = re.compile(r"model\.[a-z.]+")


def read_folder(folder: Source, key: str | None) -> Checkpoint:
    files = by_name(folder)
    for layout in LAYOUTS:
        found = _read_as(layout, folder, files, key)
        if found is not None and found.source is not folder and "training_args.bin" in files:
            # The Trainer keeps its own files above those of FSDP or DeepSpeed.
            return with_companions(replace(found, source=folder), "", files)
        if found is not None:
            return found
    return _read_loose(folder, files, key)


def _read_as(layout: str, folder: Source, files: Mapping[str, Source], key: str | None) -> Checkpoint | None:
    def read(folder: Source, layout: str, key: str | None) -> Checkpoint | None:
        found: Checkpoint | None = import_module(f"{__package__}.{layout}").read(folder, files, key)
        return found

    return (read if layout in _OF_SEPARATE_FILES else lockable("layout")(read))(folder, layout, key)


def weight_files(folder: Source) -> list[Source]:
    """One file for each set of weights in the folder; an index, or the folder itself, stands for shards."""
    files = by_name(folder)
    if entries := entry_files(files):
        return entries[:1]
    if any(map(_MARKS_A_WHOLE_FOLDER.fullmatch, files)):
        return [folder]
    return [file for file in loose_files(files) if reader_for(file)]


def loose_files(files: Mapping[str, Source]) -> list[Source]:
    """The files that hold weights, or that are named as if they did and may be damaged."""
    # One of fairseq's parts stands for all of its set.
    sets = rank_sets(filter(FAIRSEQ_PART.fullmatch, files))
    further = {name for found in sets for name in list(found.members)[1:]}
    return [
        file
        for name, file in files.items()
        if name not in further and _is_named_like_weights(name) and file.is_file() and _may_hold_weights(file)
    ]


def _is_named_like_weights(name: str) -> bool:
    if (shard := SHARD_NAME.fullmatch(name)) and shard[4] == ".gguf":
        return int(shard[2]) == 1
    # Megatron keeps everything in `model_optim_rng.pt`.
    return name.startswith("model_optim") or not _NOT_WEIGHTS.search(name)


@lockable("weights")
def _may_hold_weights(file: Source) -> bool:
    # Encoded data ends in .bin too.
    if file.name.endswith(WEIGHT_SUFFIXES) and not file.name.endswith(".bin"):
        return True
    # Each look at a remote file is a request.
    if not file.is_local and not file.name.endswith((".bin", ".npz")):
        return False
    reader = reader_for(file)
    if reader == "npz":
        return bool(_NAMES_WEIGHTS.search(file.name))
    if reader == "torch_zip":
        return b"data" in file.read(30, 300).partition(b"/")[2][:4]
    return reader not in (None, "plain_pickle")


def _read_loose(folder: Source, files: Mapping[str, Source], key: str | None) -> Checkpoint:
    candidates = loose_files(files)
    usual = [file for file in candidates if _USUAL_NAME.fullmatch(file.name)]
    chosen = usual if len(usual) == 1 else candidates
    if not chosen:
        from ckptcheck.formats.checkpoints.foreign import refuse_foreign_folder

        refuse_foreign_folder(folder, files)
    if len(chosen) != 1:
        names = [file.name for file in chosen] or [name for name in files if SAVE_FOLDER.fullmatch(name)]
        raise SeveralCheckpoints(folder, names) if names else NoCheckpoint(f"{folder} holds no checkpoint")
    checkpoint = replace(read_file(chosen[0], key), source=folder)
    if others := [file.name for file in candidates if file is not chosen[0]]:
        skip = Skipped(
            f"{listing(others)} in {folder}",
            f"{chosen[0].name} was taken; name another to check it",
            "file",
            matters=False,
        )
        checkpoint = replace(checkpoint, remarks=(*checkpoint.remarks, skip))
    return with_companions(checkpoint, chosen[0].name, files)
