"""Decide when the model is as it will be trained, and answer with it."""

from __future__ import annotations

import atexit
import os
import sys
import threading
import time
from typing import Any, NoReturn

import torch

from ..best_fit import Candidate, best_fit, unwrapped
from ..describe import config_settings, described, plain_settings
from ..fake_cuda.marks import unwatched
from ..patching import Function, around
from ..start import _failure as failure
from ..trace_load import trace_load
from . import arguments, files, models, restores
from .asked import is_checkpoint, question, reply, stop

# A script may try its model out before it changes or loads it. One that goes on calling it has no more to do.
MAX_TRIAL_CALLS = 8


class _CommandState:
    def __init__(self) -> None:
        self.calls = 0
        self.depth = 0
        self.process = os.getpid()
        self.failure: dict[str, Any] = {}


_progress = _CommandState()


def install() -> None:
    optimizer = torch.optim.Optimizer
    # Without the wrapper that imports torch's compiler, which takes seconds.
    optimizer.add_param_group = getattr(optimizer.add_param_group, "__wrapped__", optimizer.add_param_group)
    around(optimizer, "__init__")(_init_optimizer)
    around(optimizer, "load_state_dict")(_load_optimizer)
    around(torch.nn.Module, "__call__")(_call)
    around(torch.utils.data.DataLoader, "__iter__")(_before_training)
    if not any("_orig_mod." in name for name in question["stored"] or ()):
        around(torch, "compile")(_before_training)
    restores.after_load.append(_after_load)
    around(sys, "excepthook")(_note_failure)
    atexit.register(_at_exit)
    timer = threading.Timer(question["deadline"] - time.time(), lambda: conclude(is_late=True))
    timer.daemon = True
    timer.start()


def conclude(is_late: bool = False) -> NoReturn:
    reply({**_answer(is_settled=not is_late), "is_late": is_late})
    stop()


def conclude_if_ready() -> None:
    """For a point past which the command only trains, unless it has another model to build."""
    if not is_awaiting_load() and (restores.loads or _best().is_plausible):
        conclude()


def is_awaiting_load() -> bool:
    named = (word.rpartition("=")[2] for word in sys.argv[1:])
    return not restores.loads and bool(files.opened or any(map(is_checkpoint, filter(None, named))))


def _best() -> Candidate:
    trained = {id(parameter) for each in models.built.optimizers for parameter in _parameters(each)}
    return best_fit(models.roots(), question["stored"], trained)


def _parameters(optimizer: Any) -> list[Any]:
    return [parameter for group in optimizer.param_groups for parameter in group["params"]]


def _optimizers_of(model: Any) -> list[Any]:
    own = set(map(id, model.parameters()))
    return [each for each in models.built.optimizers if not own.isdisjoint(map(id, _parameters(each)))]


def _after_load(load: restores.OwnLoad) -> None:
    answer = load.answer
    is_all = restores.origins(answer).issuperset(question["stored"]) and not load.has_failed
    if is_all and answer["tensors"].keys() <= answer["arrivals"].keys() and not question["resume"]:
        conclude()
    # A forked process ends without its exit handlers.
    reply(_answer(is_settled=True))


def _init_optimizer(original: Function, optimizer: Any, *args: Any, **kwargs: Any) -> None:
    original(optimizer, *args, **kwargs)
    models.built.optimizers.append(optimizer)
    # Further groups may be added, and a model that fits better may still come.
    if not question["resume"] and not models.is_constructing() and _best().is_exact:
        conclude_if_ready()


def _load_optimizer(original: Function, optimizer: Any, *args: Any, **kwargs: Any) -> None:
    """Its state would take memory, and is compared from the file."""
    if any(optimizer in _optimizers_of(load.model) for load in restores.loads.values()):
        conclude()


def _before_training(original: Function, *args: Any, **kwargs: Any) -> Any:
    if models.built.optimizers and not models.is_constructing():
        conclude_if_ready()
    return original(*args, **kwargs)


def _call(original: Function, module: Any, *args: Any, **kwargs: Any) -> Any:
    if not _progress.depth and next(module.parameters(), None) is not None and not models.is_constructing():
        _progress.calls += 1
        if _progress.calls == 1 and models.built.optimizers:
            conclude_if_ready()
        if _progress.calls % MAX_TRIAL_CALLS == 0 and (restores.loads or _best().is_plausible):
            conclude()
    _progress.depth += 1
    try:
        return original(module, *args, **kwargs)
    finally:
        _progress.depth -= 1


def _note_failure(original: Function, kind: type, error: BaseException, traceback: Any) -> None:
    _progress.failure = failure(error)
    original(kind, error, traceback)


def _at_exit() -> None:
    if os.getpid() == _progress.process:
        reply({**_answer(is_settled=False), **_progress.failure})


def _answer(is_settled: bool) -> dict[str, Any]:
    """Whatever goes wrong here must not reach the script, which might catch it."""
    try:
        with unwatched():
            return _described(is_settled)
    except Exception as error:
        return {"fit": 0, **failure(error)}


def _described(is_settled: bool) -> dict[str, Any]:
    built = models.built
    if restores.loads:
        model, answer = restores.own_loading()
        best = Candidate(model, "", type(model).__name__, 2, True, True)
    else:
        best = _best()
        if best.model is None:
            return {"fit": 0}
        is_settled = is_settled or (bool(_optimizers_of(best.model)) and not is_awaiting_load())
        answer = restores.unnoticed(lambda: trace_load(best.model, question))
    inner = unwrapped(best.model)
    settings = plain_settings(arguments.parsed()) or config_settings(built.arguments.get(id(inner), {}))
    story = {
        "name": type(inner).__name__,
        "part": best.part,
        "owner": best.owner,
        "is_plausible": best.is_plausible,
        "is_exact": best.is_exact,
        "is_settled": is_settled or bool(restores.loads),
        "is_interrupted": bool(models.unfinished()),
        "guessed": built.last_guess_before_parameter,
        "run": plain_settings(arguments.run),
        "failed_others": restores.failed_others,
        "optimizers": [_groups(each) for each in _optimizers_of(best.model)],
    }
    return {"fit": 1 + best.fit, "model": {"settings": settings, **answer}, "story": story}


def _groups(optimizer: Any) -> list[Any]:
    """For each group, its parameters' shapes and the names of its options."""
    return [
        [[described(each) for each in group["params"]], [name for name in group if name != "params"]]
        for group in optimizer.param_groups
    ]
