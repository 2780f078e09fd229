"""Build two models, load them, run both on one input, and measure how far apart each module's output is.

One model is in memory at a time. Both run in float32, so that only their weights can differ in precision.
"""

from __future__ import annotations

import gc
import sys
from contextlib import contextmanager
from typing import Any, Iterator

import torch

from .. import weightless
from ..describe import Refused
from ..start import failure
from . import inputs, models, tracing


class _StageFailed(Exception):
    pass


def answer(question: dict[str, Any]) -> dict[str, Any]:
    sys.dont_write_bytecode = True
    try:
        return _measured(question)
    except _StageFailed as stop:
        return {"stopped": stop.args[0]}


def _measured(question: dict[str, Any]) -> dict[str, Any]:
    blueprints = {}
    for side in ("old", "new"):
        with _stage(side, "build"):
            blueprints[side] = models.blueprint(question[side], question["scratch"])
    with _stage("old", "input"):
        given = inputs.chosen(question["input"], [each for each in blueprints.values() if each is not None])
    traces, unloaded = {}, {}
    for side in ("old", "new"):
        with models.own_imports():
            model, unloaded[side] = _loaded(side, question[side], blueprints[side])
            with _stage(side, "run"), weightless.without_devices(), torch.no_grad():
                traces[side] = tracing.trace(model, given)
                if side == "old":
                    _shake(model, question["rounding"])
                    traces["shaken"] = tracing.trace(model, given)
        del model
        gc.collect()
    shapes = {name: list(value.shape) for name, value in given.items()}
    return {**tracing.compared(**traces), "unloaded": unloaded, "input": shapes}


def _loaded(side: str, asked: dict[str, Any], blueprint: Any) -> tuple[Any, list[str]]:
    """The model, and those of its parameters that the checkpoint did not fill."""
    torch.manual_seed(0)
    if blueprint is None:
        with _stage(side, "build"):
            model = models.from_code(asked)
    with _stage(side, "load"):
        if blueprint is None:
            missing = models.load(model, asked)
        else:
            model, missing = models.from_pretrained(blueprint, asked)
        if asked["adapter"]:
            model = models.with_adapter(model, asked["adapter"])
        if missing and len(missing) == len(list(model.parameters())):
            raise Refused("none of its tensors has a place there")
    return model.eval(), missing


def _shake(model: Any, rounding: float) -> None:
    """Moves each weight as far as rounding may, to learn how far that moves this model's outputs."""
    torch.manual_seed(1)
    for parameter in model.parameters():
        if parameter.is_floating_point():
            parameter.mul_(torch.empty_like(parameter).uniform_(1 - rounding, 1 + rounding))


@contextmanager
def _stage(side: str, stage: str) -> Iterator[None]:
    try:
        yield
    except (Exception, SystemExit) as error:
        raise _StageFailed({**failure(error), "side": side, "stage": stage}) from None
