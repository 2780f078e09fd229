"""What accelerate's `save_state` and the Trainer write beside the first model and optimizer."""

from __future__ import annotations

import re
from dataclasses import replace

from ckptcheck.formats.checkpoints import distributed
from ckptcheck.formats.checkpoints.file_readers import read_file
from ckptcheck.formats.checkpoints.parts import MAX_PARTS, by_name
from ckptcheck.records.errors import COPY_AGAIN, Fault, broken
from ckptcheck.records.source import Source
from ckptcheck.records.wording import listing

_RANDOM_STATE = re.compile(r"(random_states_|rng_state_)(\d{1,9})(\.pkl|\.pth)")
_FURTHER_FILE = re.compile(
    r"model_\d+\.safetensors|(pytorch_model(_fsdp)?|optimizer|scheduler)_\d+\.bin"
    r"|sampler(_\d+)?\.bin|scaler\.pt|custom_checkpoint_\d+\.pkl"
)
_FSDP_FOLDER = re.compile(r"optimizer_\d+|pytorch_model_fsdp_[1-9]\d*")


def check_further_state(folder: Source) -> list[Source]:
    """Reads them, and gives them. Damage to one is a fault."""
    files = by_name(folder)
    folders = [file for name, file in files.items() if _FSDP_FOLDER.fullmatch(name) and file.is_dir()]
    for inner in folders:
        if distributed.read(inner, by_name(inner), None) is None and not inner.children():
            raise broken(inner, "is empty, as when a save is cut off", COPY_AGAIN)
    states = [found for name in files if (found := _RANDOM_STATE.fullmatch(name))]
    if not states:
        return folders
    further = [files[name] for name in files if _FURTHER_FILE.fullmatch(name)]
    further += [files[found[0]] for found in states]
    for file in further:
        read_file(file)
    # Without a shared disk a node has only its own ranks, so only a gap proves a loss.
    ranks = {int(found[2]) for found in states}
    span = range(min(ranks), min(max(ranks), min(ranks) + MAX_PARTS))
    if absent := [f"{states[0][1]}{rank}{states[0][3]}" for rank in span if rank not in ranks]:
        damage = f"lacks {listing(absent)}, so that rank would not get its random state back"
        raise Fault(replace(broken(folder, damage, COPY_AGAIN).fact, severity="warning"))
    return [*folders, *further]
