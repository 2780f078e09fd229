"""One loader for each kind of target. Each has `load(request) -> Target | None`, None for another kind."""

from __future__ import annotations

from importlib import import_module

from ckptcheck.files.locate import existing
from ckptcheck.records.checkpoint import Checkpoint
from ckptcheck.records.errors import CannotCheck
from ckptcheck.records.target import DiffOptions, Target
from ckptcheck.targets.request import Request

# Tried in this order.
LOADERS = ("fairseq", "folder", "weights", "spec", "training_config", "vocabulary")


def load_target(text: str, checkpoint: Checkpoint | None, options: DiffOptions) -> Target:
    """`checkpoint` is what will be loaded into it, for loaders whose repairs depend on that."""
    target = try_loaders(Request(existing(text), checkpoint, options))
    if target is None:
        kinds = "a checkpoint, a vocabulary, a model spec, a config or a folder of them"
        raise CannotCheck(f"{text} is not a target that ckptcheck reads: {kinds}")
    return target


def try_loaders(request: Request) -> Target | None:
    for name in LOADERS:
        target: Target | None = import_module(f"{__name__}.{name}").load(request)
        if target is not None:
            return target
    return None
