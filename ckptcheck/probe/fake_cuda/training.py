"""Follow the training loop: its steps, its losses and its validation."""

from __future__ import annotations

import atexit
import functools
import threading
import weakref
from typing import Any

import torch

from ..patching import Function, around
from . import faults, marks, mode, optimizers
from .session import emit, emit_once, note_trained, plan, stop


class _Progress:
    # Of the optimizer that has taken most, so that a pair of them still counts one a batch.
    steps = 0
    forwards = 0
    backwards = 0
    validated = False
    loss_went_bad = False


class _Depth(threading.local):
    modules = 0
    steps = 0


progress = _Progress()
_depth = _Depth()
_optimizers: weakref.WeakSet[Any] = weakref.WeakSet()
_steps_of: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()
_seen_training: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()


def install() -> None:
    around(torch.optim.Optimizer, "__init__")(_init_optimizer)
    around(torch.nn.Module, "__call__")(_call_module)
    variable = torch.autograd.Variable
    variable._execution_engine = _Engine(variable._execution_engine)
    # Tells the host not to wait for what a finished script left in the background.
    atexit.register(lambda: note_trained() if progress.forwards else None)


def _init_optimizer(original: Function, optimizer: Any, *args: Any, **kwargs: Any) -> None:
    original(optimizer, *args, **kwargs)
    _optimizers.add(optimizer)
    kind = type(optimizer)
    if not hasattr(kind.step, "_ckptcheck_counted"):
        kind.step = _counted(kind.step)


def _counted(step: Function) -> Function:
    @functools.wraps(step)
    def counted(optimizer: Any, *args: Any, **kwargs: Any) -> Any:
        if _depth.steps:
            return step(optimizer, *args, **kwargs)
        number = _steps_of.get(optimizer, 0) + 1
        _stop_before(number)
        optimizers.require_counters_on_gpu(optimizer)
        _depth.steps += 1
        try:
            result = step(optimizer, *args, **kwargs)
        finally:
            _depth.steps -= 1
        _steps_of[optimizer] = number
        _reach(number)
        return result

    counted._ckptcheck_counted = True  # type: ignore[attr-defined]
    return counted


def _stop_before(number: int) -> None:
    # Not straight after the last step: the validation that follows it is the point.
    if number > plan["steps"]:
        stop("steps")


def _reach(number: int) -> None:
    if number > progress.steps:
        progress.steps = number
        emit("step", number=number)


def _call_module(original: Function, module: Any, /, *args: Any, **kwargs: Any) -> Any:
    if not _depth.modules:
        progress.forwards += 1
        emit_once("forward")
        if not progress.validated:
            _notice_validation(module)
    _depth.modules += 1
    try:
        return original(module, *args, **kwargs)
    finally:
        _depth.modules -= 1


def _notice_validation(module: Any) -> None:
    """A model that is being trained is called, after a step, with no means of learning."""
    if module.training and torch.is_grad_enabled():
        _seen_training[id(module)] = module
        return
    if not progress.steps or (torch.is_grad_enabled() and id(module) not in _seen_training):
        return
    trained = {
        id(one) for optimizer in _optimizers for group in optimizer.param_groups for one in group["params"]
    }
    if id(module) in _seen_training or any(id(one) in trained for one in module.parameters()):
        progress.validated = True
        emit("validation")


class _Engine:
    """Autograd's engine. Hooks and recomputed layers run inside it, and need the fake GPU too."""

    def __init__(self, engine: Any) -> None:
        self._engine = engine

    def __getattr__(self, name: str) -> Any:
        return getattr(self._engine, name)

    def run_backward(self, losses: Any, *args: Any, **kwargs: Any) -> Any:
        trains = kwargs.get("accumulate_grad") and not marks.state.backward_depth
        # A loop that updates its weights by hand has only its backward passes to count.
        by_hand = trains and not _steps_of and not _optimizers
        if by_hand:
            _stop_before(progress.steps + 1)
        if trains:
            progress.backwards += 1
            _check_losses(losses)
        marks.state.backward_depth += 1
        try:
            with mode.entered():
                result = self._engine.run_backward(losses, *args, **kwargs)
        finally:
            marks.state.backward_depth -= 1
        if by_hand:
            _reach(progress.steps + 1)
        return result


def _check_losses(losses: Any) -> None:
    emit_once("loss")
    for loss in marks.tensors_in(losses):
        if not progress.loss_went_bad and not loss.is_meta and not torch.isfinite(loss).all():
            progress.loss_went_bad = True
            value = "NaN" if torch.isnan(loss).any() else "infinite"
            faults.record("bad-loss", value=value, step=progress.steps + 1)
