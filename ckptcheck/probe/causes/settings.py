"""The plain values that a constructor can see, each of which can be changed for one build."""

from __future__ import annotations

import dataclasses
import re
import types
from collections.abc import Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Iterator, NamedTuple

import torch

from ..fake_cuda import stack
from . import calls

MAX_DEPTH = 6
# A longer list is data.
MAX_LISTED = 16

_CONFIG = re.compile(r"conf|cfg|opt(s|ions?)?$|arg|param|hp|setting|namespace", re.I)


class LiveSetting(NamedTuple):
    # Without the name of the argument that holds the config.
    path: tuple[str, ...]
    holder: Any
    value: Any

    def put(self, value: Any) -> None:
        if isinstance(self.value, tuple):
            value = tuple(value)
        if isinstance(self.holder, Mapping):
            self.holder[self.path[-1]] = value  # type: ignore[index]
        else:
            # A dataclass may be frozen.
            object.__setattr__(self.holder, self.path[-1], value)


def settings_of(call: calls.ConstructorCall, model: Any) -> list[LiveSetting]:
    """Its arguments, and the global constants and configs that the user's constructors name."""
    calls.restore_entries(call)
    seen: set[int] = set()
    found = list(_in_table(call.arguments, list(call.arguments), (), seen))
    named: set[tuple[int, str]] = set()
    for kind in dict.fromkeys(type(module) for module in model.modules()):
        code, scope = getattr(kind.__init__, "__code__", None), getattr(kind.__init__, "__globals__", {})
        if code is not None and stack.owner(code.co_filename) == "user":
            names = [name for name in _names_in(code) if name in scope and (id(scope), name) not in named]
            named.update((id(scope), name) for name in names)
            found += _in_table(scope, list(dict.fromkeys(names)), (), seen)
    return found


@contextmanager
def changed(changes: Sequence[tuple[LiveSetting, Any]]) -> Iterator[None]:
    try:
        for setting, value in changes:
            setting.put(value)
        yield
    finally:
        for setting, _ in changes:
            setting.put(setting.value)


def is_numbers(value: Any) -> bool:
    is_list = isinstance(value, Sequence) and not isinstance(value, (str, bytes))
    return is_list and 0 < len(value) <= MAX_LISTED and all(type(each) in (int, float) for each in value)


def _names_in(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, types.CodeType):
            yield from _names_in(inner)


def _in_table(holder: Any, names: list[Any], path: tuple[str, ...], seen: set[int]) -> Iterator[LiveSetting]:
    is_outermost = not path
    for name in (name for name in names if isinstance(name, str) and not name.startswith("_")):
        try:
            value = holder[name] if isinstance(holder, Mapping) else getattr(holder, name)
        except Exception:
            continue  # Still to be given, or known only later in the run.
        if value is None or type(value) in (bool, int, float, str) or is_numbers(value):
            yield LiveSetting((*filter(None, path), name), holder, value)
        elif id(value) not in seen and len(path) < MAX_DEPTH:
            seen.add(id(value))
            inner = "" if is_outermost and _CONFIG.search(name) else name
            yield from _inside(value, name, (*path, inner), seen)


def _inside(value: Any, name: str, path: tuple[str, ...], seen: set[int]) -> Iterator[LiveSetting]:
    call = calls.own_call(value)
    if call is not None:
        calls.restore_entries(call)
        yield from _in_table(call.arguments, list(call.arguments), path, seen)
    elif isinstance(value, Mapping):
        if len(value) <= calls.MAX_ENTRIES:
            yield from _in_table(value, list(value), path, seen)
    elif type(value) in (list, tuple):
        for place, item in enumerate(value[:MAX_LISTED] if len(path) < MAX_DEPTH else ()):
            yield from _inside(item, "", (*path, str(place)), seen)
    elif _is_config(value, name):
        kept = (key for key, one in vars(type(value)).items() if not hasattr(one, "__get__"))
        yield from _in_table(value, list(dict.fromkeys([*getattr(value, "__dict__", ()), *kept])), path, seen)


def _is_config(value: Any, name: str) -> bool:
    if callable(value) or isinstance(value, torch.Tensor):
        return False
    return dataclasses.is_dataclass(value) or bool(
        _CONFIG.search(type(value).__name__) or _CONFIG.search(name)
    )
