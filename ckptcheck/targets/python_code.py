"""A class or function that builds the model: `file.py:Name` or `package.module:Name`."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from ckptcheck.files.locate import existing
from ckptcheck.records.checkpoint import ITEM_BYTES, Checkpoint, Tensor
from ckptcheck.records.errors import CannotCheck, needs_package
from ckptcheck.records.facts import Fact
from ckptcheck.records.facts.loading import TrainedApart
from ckptcheck.records.model import Model
from ckptcheck.targets.built import built_target
from ckptcheck.targets.interpreter import Unavailable, ask_for_model, require
from ckptcheck.targets.request import Request

# Tensors that were trained apart differ from their first values on.
SAMPLED_BYTES = 1 << 16


def load(request: Request) -> Model | None:
    text, options, checkpoint = request.source.path, request.options, request.checkpoint
    where, _, name = text.rpartition(":")
    is_file = where.endswith(".py") or os.path.isfile(where) or not re.fullmatch(r"[\w.]+", where)
    if is_file:
        existing(where)
    if not options.may_start_framework:
        raise CannotCheck(f"{text} is code, which is not run here; freeze it with ckptcheck spec")
    try:
        require("torch", options)
    except Unavailable:
        missing = needs_package(f"building {text}", "torch", "torch")
        raise CannotCheck(f"{missing} (or name an interpreter that has it with --python)") from None
    question = {"module": where, "name": name, "is_file": is_file, "flags": options.flags}
    literals = {key: repr(value) for key, value in options.arguments.items()}
    try:
        answer = ask_for_model("python_model", {**question, "arguments": literals}, text, checkpoint, options)
    except Unavailable as obstacle:
        raise CannotCheck(f"{text} could not be built: {obstacle}") from None
    target = built_target(Model(text, built_with=("arguments", "flags")), answer, checkpoint)
    overwritten = _overwritten(answer["ties"], checkpoint, text) if checkpoint else ()
    return replace(target, remarks=(*target.remarks, *overwritten))


def _overwritten(ties: Sequence[Sequence[str]], checkpoint: Checkpoint, where: str) -> Iterator[Fact]:
    """Tensors that the model ties, and that were trained apart."""
    groups = [[name for name in tie if name in checkpoint.tensors] for tie in ties]
    apart = [names for names in groups if _differ([checkpoint.tensors[name] for name in names])]
    if apart:
        yield TrainedApart(
            checkpoint.path, where, apart[0], keys=tuple(name for names in apart for name in names)
        )


def _differ(tensors: Sequence[Tensor]) -> bool:
    if len({(t.shape, t.dtype, t.strides) for t in tensors}) > 1 or len({t.identity for t in tensors}) < 2:
        return False
    size = ITEM_BYTES.get(tensors[0].dtype, 0)
    length = min(tensors[0].elements * size, SAMPLED_BYTES)
    return len({t.storage.read(t.offset * size, length) for t in tensors if t.storage}) > 1
