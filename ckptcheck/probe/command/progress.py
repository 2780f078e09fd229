"""Decide when the model is as it will be trained, and answer with it."""

from __future__ import annotations

import atexit
import multiprocessing.process
import os
import sys
import threading
import time
from contextlib import suppress
from typing import Any, NoReturn

import torch

from .. import failures, named_files
from ..best_fit import Candidate, best_fit, unwrapped
from ..causes.loaded import causes_of
from ..describe import config_settings, described, model_answer, plain_settings
from ..fake_cuda.marks import unwatched
from ..patching import Function, around
from ..start import failure
from ..trace_load import trace_load
from . import arguments, files, models, restores, seen
from .asked import is_checkpoint, question, reply, stop

# A script may try its model out before it changes or loads it. One that goes on calling it has no more to do.
MAX_TRIAL_CALLS = 8


class _CommandState:
    def __init__(self) -> None:
        self.calls = 0
        self.depth = 0
        self.process = os.getpid()
        self.failure: dict[str, Any] = {}
        # Whether a trainer has the model, and will make its optimizer.
        self.has_trainer = False
        self.has_begun_training = False
        # Whether it was stopped where it would have gone on to train.
        self.is_ready = False


_progress = _CommandState()


def install() -> None:
    optimizer = torch.optim.Optimizer
    # Without the wrapper that imports torch's compiler, which takes seconds.
    optimizer.add_param_group = getattr(optimizer.add_param_group, "__wrapped__", optimizer.add_param_group)
    around(optimizer, "__init__")(_init_optimizer)
    around(optimizer, "load_state_dict")(_load_optimizer)
    around(torch.nn.Module, "__call__")(_call)
    around(torch.utils.data.DataLoader, "__iter__")(_before_training)
    if not (question["watches"] or any("_orig_mod." in name for name in question["stored"] or ())):
        around(torch, "compile")(_before_training)
    restores.after_load.append(_after_load)
    around(sys, "excepthook")(_note_failure)
    around(multiprocessing.process.BaseProcess, "_bootstrap")(_in_child)
    atexit.register(_at_exit)
    timer = threading.Timer(question["deadline"] - time.time(), lambda: conclude(is_late=True))
    timer.daemon = True
    timer.start()


def conclude(is_late: bool = False) -> NoReturn:
    if question.get("is_experiment"):
        raise RuntimeError("a constructor began to train")
    _progress.is_ready = not is_late and (_progress.has_trainer or bool(models.built.optimizers))
    _reply_in_full(not is_late, {"is_late": is_late})
    stop()


def at_backward() -> NoReturn:
    _progress.has_begun_training = bool(models.built.optimizers)
    conclude()


def note_trainer() -> None:
    _progress.has_trainer = True


def conclude_if_ready() -> None:
    """For a point past which the command only trains, unless it has another model to build."""
    if not is_awaiting_load() and (restores.loads or _best().is_plausible):
        conclude()


def is_awaiting_load() -> bool:
    named = [*(word.rpartition("=")[2] for word in sys.argv[1:]), *named_files.starts]
    return not restores.loads and bool(files.opened or any(map(is_checkpoint, filter(None, named))))


def _best() -> Candidate:
    trained = {id(parameter) for each in models.built.optimizers for parameter in _parameters(each)}
    return best_fit(models.roots(), question["stored"], trained)


def _parameters(optimizer: Any) -> list[Any]:
    return [parameter for group in optimizer.param_groups for parameter in group["params"]]


def _optimizers_of(model: Any) -> list[Any]:
    own = set(map(id, model.parameters()))
    return [each for each in models.built.optimizers if not own.isdisjoint(map(id, _parameters(each)))]


def _awaits_more() -> bool:
    """Whether what is restored after the weights is asked about too."""
    return bool(question["resume"] or question["watches"])


def _after_load(load: restores.OwnLoad) -> None:
    answer = load.answer
    is_all = restores.origins(answer).issuperset(question["stored"]) and not load.has_failed
    if is_all and answer["tensors"].keys() <= answer["arrivals"].keys() and not _awaits_more():
        conclude()
    # A forked process ends without its exit handlers.
    reply(_answer(is_settled=True))


def _init_optimizer(original: Function, optimizer: Any, *args: Any, **kwargs: Any) -> None:
    original(optimizer, *args, **kwargs)
    models.built.optimizers.append(optimizer)
    # Further groups may be added, and a model that fits better may still come.
    if not _awaits_more() and not models.is_constructing() and _best().is_exact:
        conclude_if_ready()


def _load_optimizer(original: Function, optimizer: Any, state_dict: Any) -> None:
    """Its state would take memory, and is compared from the file."""
    if question["watches"]:
        seen.note_optimizer(optimizer, state_dict)
    elif any(optimizer in _optimizers_of(load.model) for load in restores.loads.values()):
        conclude()


def _before_training(original: Function, *args: Any, **kwargs: Any) -> Any:
    # A script may look at a batch before it restores its optimizer.
    if models.built.optimizers and not (models.is_constructing() or seen.awaits_optimizer()):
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


def _in_child(original: Function, process: Any, *args: Any, **kwargs: Any) -> Any:
    """A process of `multiprocessing` ends without the hooks for errors and for the exit."""
    run = process.run

    def followed() -> None:
        before = len(models.built.modules), len(seen.files), len(restores.loads)
        try:
            run()
        except BaseException as error:
            # torch's `spawn` hands the error to the parent, and exits.
            cause = error.__context__ if isinstance(error, SystemExit) else error
            if cause is not None:
                _keep_failure(cause)
            raise
        finally:
            # A worker of a data loader has only a copy of its parent's model.
            if before != (len(models.built.modules), len(seen.files), len(restores.loads)):
                _reply_in_full(False, _progress.failure)

    process.run = followed
    return original(process, *args, **kwargs)


def _note_failure(original: Function, kind: type, error: BaseException, traceback: Any) -> None:
    _keep_failure(error)
    original(kind, error, traceback)


def _keep_failure(error: BaseException) -> None:
    _progress.failure = {
        **failure(error),
        "absent_entry": failures.absent_entry(error),
        "absent_files": failures.absent_files(),
    }


def _at_exit() -> None:
    if os.getpid() == _progress.process:
        _reply_in_full(False, _progress.failure)


def _reply_in_full(is_settled: bool, ending: dict[str, Any]) -> None:
    """The misfit is told first, since the time may run out in the search for its cause."""
    answer = {**_answer(is_settled), **ending}
    reply(answer)
    if "story" in answer and question["stored"] and not ending.get("is_late"):
        with suppress(Exception):
            model = restores.own_loading()[0] if restores.loads else _best().model
            given = restores.loads[id(model)].state if restores.loads else None
            answer["model"]["causes"] = causes_of(model, answer["model"], given, question, _for_experiments)
            if answer["model"]["causes"]:
                reply(answer)


def _for_experiments() -> Any:
    """Parameters are on the meta device already. No constructor may answer in the script's place."""
    question.update(most_real_elements=0, is_experiment=True)
    return restores.unnoticed


def _answer(is_settled: bool) -> dict[str, Any]:
    """Whatever goes wrong here must not reach the script, which might catch it."""
    try:
        with unwatched():
            observed = {"files": seen.files, "optimizers": seen.optimizers, "is_ready": _progress.is_ready}
            observed["misfits"] = restores.failed_others
            return {**_described(is_settled), "seen": observed}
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
        # What came from a file of TorchScript is that file's own model, and takes no stand-ins.
        is_scripted = isinstance(best.model, torch.jit.RecursiveScriptModule)
        answer = restores.unnoticed(
            lambda: model_answer(best.model) if is_scripted else trace_load(best.model, question)
        )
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
        "other_sets": restores.other_sets,
        "is_loaded": bool(restores.loads),
        "is_refused": bool(files.refused),
        "passed_over": _passed_over(best.model),
        "optimizers": [_groups(each) for each in _optimizers_of(best.model)],
    }
    described_model = {"settings": settings, **answer, "trained": _trained(best.model)}
    return {"fit": 1 + best.fit, "model": described_model, "story": story}


def _trained(model: Any) -> list[str]:
    held = {id(parameter) for each in models.built.optimizers for parameter in _parameters(each)}
    is_all = _progress.has_trainer and not held
    return [
        name for name, one in model.named_parameters() if one.requires_grad and (is_all or id(one) in held)
    ]


def _passed_over(model: Any) -> str | None:
    """What names the checkpoint as the start, where training has begun without it or any other."""
    if (
        not _progress.has_begun_training
        or files.opened
        or restores.loads
        or restores.is_filled_by_another(model)
    ):
        return None
    if not named_files.opened.isdisjoint(named_files.starts):
        return None
    return next((by for path, by in named_files.starts.items() if is_checkpoint(path)), None)


def _groups(optimizer: Any) -> list[Any]:
    """For each group, its parameters' shapes and the names of its options."""
    return [
        [[described(each) for each in group["params"]], [name for name in group if name != "params"]]
        for group in optimizer.param_groups
    ]
