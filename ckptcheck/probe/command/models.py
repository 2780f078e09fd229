"""Keep every module that the command builds, and know which constructors have not returned."""

from __future__ import annotations

import dis
import sys
from types import FrameType
from typing import Any

import torch

from ..causes import calls
from ..patching import Function, around


class _BuiltSoFar:
    def __init__(self) -> None:
        # Kept alive, since a script that has ended has let go of its model.
        self.modules: dict[int, Any] = {}
        self.optimizers: list[Any] = []
        # The constructor's arguments, by the id of each module that was built outside any other.
        self.arguments: dict[int, dict[str, Any]] = {}
        # Constructors that are running, or that have failed.
        self.unfinished: dict[FrameType, Any] = {}
        # The lines at which zeros stood in for the values of a weight.
        self.last_guess: str | None = None
        self.last_guess_before_parameter: str | None = None
        self.real_elements = 0


built = _BuiltSoFar()


def install() -> None:
    around(torch.nn.Module, "__init__")(_init)
    around(torch.nn.Module, "__setstate__")(_unpickle)


def is_constructing() -> bool:
    frame: FrameType | None = sys._getframe()
    while frame is not None and frame not in built.unfinished:
        frame = frame.f_back
    return frame is not None


def unfinished() -> list[Any]:
    for frame in list(built.unfinished):
        if dis.opname[frame.f_code.co_code[frame.f_lasti]].startswith("RETURN"):
            built.unfinished.pop(frame, None)
    return list(built.unfinished.values())


def roots() -> list[Any]:
    """The finished modules that are part of no other."""
    modules = list(built.modules.values())
    inner = {id(child) for module in modules for child in vars(module).get("_modules", {}).values()}
    inner.update(map(id, unfinished()))
    return [module for module in modules if id(module) not in inner]


def _init(original: Function, module: Any, *args: Any, **kwargs: Any) -> None:
    original(module, *args, **kwargs)
    built.modules[id(module)] = module
    outermost = calls.outermost_constructor(sys._getframe(2), module)
    if outermost is not None:
        if not calls.is_layer(module):
            calls.record(module, outermost)
        unfinished()
        if not is_constructing():
            code, values = outermost.f_code, outermost.f_locals
            names = code.co_varnames[1 : code.co_argcount + code.co_kwonlyargcount]
            built.arguments[id(module)] = {name: values.get(name) for name in names}
        built.unfinished[outermost] = module


def _unpickle(original: Function, module: Any, state: Any) -> None:
    original(module, state)
    built.modules[id(module)] = module
