"""Which format the copy gets: the input's own, or the one that OUT's ending asks for."""

from __future__ import annotations

import os
import re
from typing import NamedTuple

from ckptcheck.files.suffixes import TORCH_SUFFIXES
from ckptcheck.formats.checkpoints import read_checkpoint
from ckptcheck.formats.pickles.values import attributes
from ckptcheck.records.checkpoint import ITEM_BYTES, READABLE_LAYOUTS, Checkpoint
from ckptcheck.records.errors import CannotCheck, Fault

PICKLED = ("torch-zip", "torch-legacy", "pickle")
WRITABLE = (*PICKLED, "safetensors", "npz")
DISTRIBUTED = "torch-distributed"
# Saves of several ranks, which become one torch file.
_MERGED = (DISTRIBUTED, "deepspeed")

_ENDINGS = {
    ".safetensors": "safetensors",
    ".npz": "npz",
    **dict.fromkeys(TORCH_SUFFIXES, "torch-zip"),
}
# Nothing but its own client should write into the Hub's cache.
_HUB_CACHE = re.compile(r"--([^/\\]+?)[/\\]snapshots[/\\]")
_UNWRITTEN_ENDINGS = (".gguf", ".onnx", ".h5", ".keras", ".msgpack")


class Form(NamedTuple):
    format: str
    is_folder: bool


def form_of(checkpoint: Checkpoint, out: str, sharded: bool) -> Form:
    own, ending = checkpoint.format, _ending(out)
    asked = _ENDINGS.get(ending)
    if out.lower().endswith(_UNWRITTEN_ENDINGS):
        raise CannotCheck(f"fix does not write the format of {out}; end OUT in .safetensors or .pt")
    if own == "diffusers":
        raise CannotCheck(f"{checkpoint.path} is a pipeline of several models; fix the folder of one of them")
    if sharded:
        if asked:
            raise CannotCheck(f"shards go into a folder; name OUT without {ending}")
        return Form("safetensors", True)
    if asked is None and own not in (*WRITABLE, *_MERGED):
        raise CannotCheck(f"fix does not write {own}; end OUT in .safetensors or .pt")
    if asked is None:
        return Form("torch-zip", False) if own in _MERGED else Form(own, is_several_files(checkpoint))
    # An old torch cannot read the zip format.
    stays = own == "torch-legacy" or (own == "pickle" and ending == _ending(checkpoint.path))
    return Form(own if asked == "torch-zip" and stays else asked, False)


def is_several_files(checkpoint: Checkpoint) -> bool:
    return checkpoint.source.is_dir() or "index" in checkpoint.companions


def can_write(checkpoint: Checkpoint) -> bool:
    """In its own format, or else as plain numbers in another."""
    if checkpoint.format == "diffusers":
        return False
    return checkpoint.format in WRITABLE or all(
        tensor.layout in READABLE_LAYOUTS and tensor.dtype in ITEM_BYTES
        for tensor in checkpoint.tensors.values()
    )


def is_whole_module(checkpoint: Checkpoint) -> bool:
    """Whether the model object itself was pickled, so that its classes decide what its tensors are called."""
    return checkpoint.pickled is not None and "_modules" in attributes(checkpoint.pickled.weights)


def usual_input(checkpoint: Checkpoint) -> str:
    """The folder, where the user named the weights that it would load: its settings must change with them."""
    if checkpoint.source.is_dir() or checkpoint.companions.keys().isdisjoint(("config", "infos")):
        return checkpoint.path
    try:
        taken = read_checkpoint(checkpoint.folder, checkpoint.key if checkpoint.other_keys else None)
    except (CannotCheck, Fault):
        return checkpoint.path
    return checkpoint.folder.path if taken.files[0].name == checkpoint.source.name else checkpoint.path


def usual_out(checkpoint: Checkpoint, keeps_names: bool) -> str:
    """An OUT beside the input that `fix` can write."""
    path = checkpoint.folder.path if is_several_files(checkpoint) else usual_input(checkpoint)
    ending = "" if os.path.isdir(path) else _ending(path) or os.path.splitext(path)[1]
    stem = path[: len(path) - len(ending)]
    if cached := _HUB_CACHE.search(stem):
        stem = cached[1].rpartition("--")[2]
    if checkpoint.format in _MERGED:
        ending = ".pt"
    elif checkpoint.format not in WRITABLE or (is_whole_module(checkpoint) and not keeps_names):
        ending = ".safetensors"
    return unused_name(stem, "fitted", ending)


def unused_name(stem: str, word: str, ending: str = "") -> str:
    stem = os.path.normpath(stem)
    if os.path.basename(stem) in (os.curdir, os.pardir):
        stem = os.path.abspath(stem)
    if not os.access(os.path.dirname(stem) or os.curdir, os.W_OK):
        stem = os.path.basename(stem)
    name, number = f"{stem}.{word}{ending}", 1
    while os.path.lexists(name):
        number += 1
        name = f"{stem}.{word}{number}{ending}"
    return name


def _ending(path: str) -> str:
    return next((ending for ending in _ENDINGS if path.lower().endswith(ending)), "")
