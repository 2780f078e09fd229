"""Remember how each model was constructed, so that the call can be made again."""

from __future__ import annotations

import argparse
import inspect
import sys
import weakref
from types import FrameType, SimpleNamespace
from typing import Any, NamedTuple

import torch

from ..patching import Function, around

MAX_CALLERS = 12
# A longer table is a vocabulary.
MAX_ENTRIES = 600


class ConstructorCall(NamedTuple):
    kind: type
    # By name, with defaults and `**kwargs`. Those in `by_position` come before `rest`, which is `*args`.
    arguments: dict[str, Any]
    by_position: tuple[str, ...]
    rest: tuple[Any, ...]
    # The file and line of each caller, from the inside out.
    callers: list[tuple[str, int]]
    # Each config among the arguments, and a copy of the entries that it had then.
    tables: list[tuple[dict[Any, Any], dict[Any, Any]]]


_calls: dict[int, ConstructorCall] = {}


def install() -> None:
    around(torch.nn.Module, "__init__")(_init)


def _init(original: Function, module: Any, *args: Any, **kwargs: Any) -> None:
    original(module, *args, **kwargs)
    constructor = None if is_layer(module) else outermost_constructor(sys._getframe(2), module)
    if constructor is not None:
        record(module, constructor)


def outermost_constructor(frame: FrameType, module: Any) -> FrameType | None:
    """Frames are read, since a wrapper around constructors would hide their arguments from Lightning."""
    outermost = None
    while frame.f_back is not None and frame.f_code.co_name == "__init__" and _own(frame) is module:
        frame, outermost = frame.f_back, frame
    return outermost


def is_layer(module: Any) -> bool:
    """One of torch's own, whose arguments are nobody's settings."""
    return type(module).__module__.startswith("torch.")


def record(module: Any, constructor: FrameType) -> None:
    code, values = constructor.f_code, constructor.f_locals
    count = code.co_argcount + code.co_kwonlyargcount
    arguments = {name: values.get(name) for name in code.co_varnames[1:count]}
    starred = iter(code.co_varnames[count:])
    rest = values.get(next(starred)) if code.co_flags & inspect.CO_VARARGS else ()
    keywords = values.get(next(starred)) if code.co_flags & inspect.CO_VARKEYWORDS else {}
    if not (isinstance(rest, tuple) and isinstance(keywords, dict)):
        return
    callers: list[tuple[str, int]] = []
    frame = constructor.f_back
    while frame is not None and len(callers) < MAX_CALLERS:
        callers.append((frame.f_code.co_filename, frame.f_lineno))
        frame = frame.f_back
    by_position = code.co_varnames[1 : code.co_argcount] if rest else ()
    arguments.update(keywords)
    tables = [(table, dict(table)) for table in map(_entries, arguments.values()) if table]
    _calls[id(module)] = ConstructorCall(type(module), arguments, by_position, rest, callers, tables)
    weakref.finalize(module, _calls.pop, id(module), None).atexit = False


def call_of(module: Any) -> ConstructorCall | None:
    """A deep copy has no call of its own, and takes that of the one other model of its class."""
    if id(module) in _calls:
        return _calls[id(module)]
    alike = [call for call in list(_calls.values()) if call.kind is type(module)]
    return alike[0] if len(alike) == 1 else None


def own_call(value: Any) -> ConstructorCall | None:
    return _calls.get(id(value))


def made_again(call: ConstructorCall) -> Any:
    """Parts that were built first and handed to it are made again too."""
    restore_entries(call)
    keywords = {name: _fresh(value) for name, value in call.arguments.items()}
    first = [keywords.pop(name) for name in call.by_position]
    return call.kind(*first, *map(_fresh, call.rest), **keywords)


def restore_entries(call: ConstructorCall) -> None:
    """A constructor may pop entries of its config, and a script may delete those that it has lent it."""
    for table, entries in call.tables:
        for name in entries.keys() - table.keys():
            table[name] = entries[name]


def _entries(value: Any) -> dict[Any, Any] | None:
    table = vars(value) if isinstance(value, (argparse.Namespace, SimpleNamespace)) else value
    return table if isinstance(table, dict) and len(table) <= MAX_ENTRIES else None


def _fresh(value: Any) -> Any:
    call = own_call(value)
    return value if call is None else made_again(call)


def _own(frame: FrameType) -> Any:
    return frame.f_locals.get(frame.f_code.co_varnames[0]) if frame.f_code.co_argcount else None
