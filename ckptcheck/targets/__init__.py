"""One loader for each kind of target. Each has `load(request) -> Target | None`, None for another kind."""

from __future__ import annotations

import os
import re
from dataclasses import replace
from importlib import import_module

from ckptcheck.files.locate import locate
from ckptcheck.records.checkpoint import Checkpoint
from ckptcheck.records.errors import CannotCheck
from ckptcheck.records.findings import Skipped
from ckptcheck.records.options import DiffOptions
from ckptcheck.records.source import Source
from ckptcheck.records.target import Target
from ckptcheck.targets.request import Request

# Tried in this order.
LOADERS = ("hub", "fairseq", "folder", "weights", "spec", "training_config", "vocabulary")

_TAKE_FLAGS = ("python", "fairseq", "flags", "config")
_CODE = re.compile(r"(?!\w+://).+:[^\W\d][\w.]*")


def load_target(text: str, checkpoint: Checkpoint | None, options: DiffOptions) -> Target:
    """`checkpoint` is what will be loaded into it, for loaders whose repairs depend on that."""
    is_code = _CODE.fullmatch(text) and not os.path.exists(text)
    if text.endswith(".py") and os.path.isfile(text):
        raise CannotCheck(f"name the class or function that builds the model, as {text}:NAME")
    request = Request(Source(text) if is_code else locate(text), checkpoint, options, bool(is_code))
    target = try_loaders(request)
    if target is None:
        kinds = "a checkpoint, a vocabulary, a model spec, a config or a folder of them"
        raise CannotCheck(f"{request.source} is not a target that ckptcheck reads: {kinds}")
    if options.resume and options.flags and target.kind not in _TAKE_FLAGS:
        from ckptcheck.config.flags import training_flags

        run, others = training_flags(options.flags)
        target, options = replace(target, run=run), replace(options, flags=others)
    return replace(target, remarks=(*target.remarks, *_unheeded(target, options)))


def try_loaders(request: Request) -> Target | None:
    names: tuple[str, ...] = ("python_code",) if request.is_code else LOADERS
    if request.checkpoint and "adapter_config" in request.checkpoint.companions:
        names = ("adapter", *names)
    for name in names:
        target: Target | None = import_module(f"{__name__}.{name}").load(request)
        if target is not None:
            return target
    return None


def _unheeded(target: Target, options: DiffOptions) -> list[Skipped]:
    """Options that this kind of target has no use for."""
    takers = (
        ("--class", options.model_class, ("transformers", "adapter")),
        ("--arg", options.arguments, ("python", "transformers", "timm", "adapter", "config")),
        ("the flags after --", options.flags, _TAKE_FLAGS),
    )
    why = f"{target.path} is not a target that is built with that"
    return [Skipped(name, why) for name, given, kinds in takers if given and target.kind not in kinds]
