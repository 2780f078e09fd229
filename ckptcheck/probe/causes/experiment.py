"""Run the search in a copy of this process, where no constructor can harm the script."""

from __future__ import annotations

import json
import linecache
import os
import re
import signal
import warnings
from contextlib import suppress
from typing import Any, Callable, Mapping

import torch

from ..best_fit import unwrapped
from ..fake_cuda import stack
from . import calls, origins
from .misfit import Goal, Shapes, shapes_of
from .search import MAX_SECONDS, SearchOutcome, SettingSearch
from .settings import LiveSetting, is_numbers, settings_of

# For the one build that is under way when the time is up.
GRACE_SECONDS = 5
# A guess may ask for a million layers.
MAX_GROWTH = 8

_HEADS = re.compile(r"heads?$", re.I)

Builder = Callable[[Callable[[], Any]], Any]


def causes(model: Any, goal: Goal, saved: Mapping[str, Any], prepare: Callable[[], Builder]) -> Any:
    """`prepare` is called in the copy, and gives what builds a model there without its weights."""
    built, inner = shapes_of(model), unwrapped(model)
    call = calls.call_of(inner)
    has_likeness = 4 * len(built.keys() & goal.wanted.keys()) >= min(len(built), len(goal.wanted))
    if call is None or not has_likeness or not goal.misfits(built, built):
        return None
    prefix = next(f"{name}." if name else "" for name, module in model.named_modules() if module is inner)

    def search() -> Any:
        build = prepare()
        count = _bound_modules(MAX_GROWTH * (len(goal.wanted) + len(list(model.modules()))))
        # What a constructor loads is not the question, and would not fit each guess.
        torch.nn.Module.load_state_dict = lambda *_, **__: torch.nn.modules.module._IncompatibleKeys([], [])

        def rebuilt() -> Shapes:
            count[0] = 0
            shapes = shapes_of(build(lambda: calls.made_again(call)))
            return {prefix + name: shape for name, shape in shapes.items()}

        settings = settings_of(call, inner)
        outcome = SettingSearch(settings, rebuilt, built, goal).run(saved)
        return outcome and _described(outcome, settings, call, len(built))

    return _in_a_copy(search)


def _bound_modules(most: int) -> list[int]:
    count, init = [0], torch.nn.Module.__init__

    def counted(module: Any, *args: Any, **kwargs: Any) -> None:
        count[0] += 1
        if count[0] > most:
            raise OverflowError
        init(module, *args, **kwargs)

    torch.nn.Module.__init__ = counted
    return count


def _in_a_copy(action: Callable[[], Any]) -> Any:
    """None where it fails or hangs: the misfit is then told without its cause."""
    if not hasattr(os, "fork"):
        return None
    reading, writing = os.pipe()
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            child = os.fork()
    except OSError:
        child = -1
    if child == 0:
        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(MAX_SECONDS + GRACE_SECONDS)
            # The parent's worker threads are not here.
            torch.set_num_threads(1)
            for stream in (1, 2):
                os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
            with os.fdopen(writing, "w") as pipe:
                json.dump(action(), pipe)
        finally:
            os._exit(0)
    os.close(writing)
    with os.fdopen(reading) as pipe:
        text = pipe.read()
    with suppress(OSError, ValueError):
        if child > 0:
            os.waitpid(child, 0)
        return json.loads(text)
    return None


def _described(
    outcome: SearchOutcome, settings: list[LiveSetting], call: calls.ConstructorCall, tensors: int
) -> Any:
    def name(at: int) -> str:
        return ".".join(settings[at].path)

    found = []
    for at, value in sorted(outcome.changes.items()):
        now = list(settings[at].value) if is_numbers(settings[at].value) else settings[at].value
        rivals = {name(other): new for step in outcome.rivals.get(at, ()) for other, new in step.items()}
        origin = origins.origin(settings[at].path[-1], now)
        found.append({"name": name(at), "was": value, "now": now, "origin": origin, "rivals": rivals})
    heads = [at for at in outcome.idle if _HEADS.search(name(at)) and type(settings[at].value) is int]
    # Another width throughout usually comes with another number of heads.
    if 2 * len({name for name, axis in outcome.settled if axis >= 0}) <= tensors:
        heads = []
    return {
        "kind": call.kind.__name__,
        "place": _place(call, [settings[at].path[-1] for at in outcome.changes]),
        "settings": found,
        "unshown": [name(at) for at in dict.fromkeys([*outcome.companions, *heads])],
        "settled": sorted(outcome.settled),
        "left": sorted(outcome.left),
    }


def _place(call: calls.ConstructorCall, names: list[str]) -> str | None:
    """The user's line that names a setting, since a factory only passes it on; or else the call itself."""
    places = [(path, line) for path, line in call.callers if stack.owner(path) == "user"]
    naming = [place for place in places if any(name in linecache.getline(*place) for name in names)]
    return next((f"{os.path.abspath(path)}:{line}" for path, line in naming or places), None)
