"""Build the model that a class or function of the user's makes."""

from __future__ import annotations

import ast
import difflib
import importlib
import importlib.machinery
import importlib.util
import inspect
import os
import sys
from typing import Any

import torch

from . import weightless
from .describe import Refused, plain_settings
from .trace_load import trace_load


def answer(question: dict[str, Any]) -> dict[str, Any]:
    where, name = question["module"], question["name"]
    arguments = {key: _value(text) for key, text in question["arguments"].items()}
    sys.argv = [where, *question["flags"]]
    sys.dont_write_bytecode = True
    sys.path.insert(0, os.getcwd())
    with weightless.without_devices():
        maker = _member(_import_file(where) if question["is_file"] else importlib.import_module(where), name)
        if isinstance(maker, torch.nn.Module) and not arguments:
            model, settings = maker, {}
        else:
            settings = _settings(maker, name, arguments)
            model = _module_in(weightless.build(lambda: maker(**arguments)), name)
        return {**trace_load(model, question), "settings": settings}


def _value(text: str) -> Any:
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return float(text) if text in ("inf", "-inf", "nan") else text


def _import_file(path: str) -> Any:
    folder, file = os.path.split(os.path.abspath(path))
    parts, root = [os.path.splitext(file)[0]], folder
    while os.path.isfile(os.path.join(root, "__init__.py")) and os.path.basename(root).isidentifier():
        root, package = os.path.split(root)
        parts.insert(0, package)
    sys.path[:0] = dict.fromkeys((root, folder))
    if len(parts) > 1 and parts[0] not in sys.modules and parts[-1].isidentifier():
        # Inside a package, so that its relative imports work.
        return importlib.import_module(".".join(part for part in parts if part != "__init__"))
    name = parts[-1] if parts[-1] not in sys.modules else f"_{parts[-1]}_model"
    loader = importlib.machinery.SourceFileLoader(name, path)
    spec = importlib.util.spec_from_file_location(name, path, loader=loader)
    assert spec is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    loader.exec_module(module)
    return module


def _member(holder: Any, name: str) -> Any:
    for part in name.split("."):
        if not hasattr(holder, part):
            near = difflib.get_close_matches(part, dir(holder), 1)
            raise Refused(f"it defines no {part}" + (f"; the nearest name is {near[0]}" if near else ""))
        holder = getattr(holder, part)
    if not callable(holder):
        raise Refused(f"{name} is neither a class nor a function")
    return holder


def _settings(maker: Any, name: str, arguments: dict[str, Any]) -> dict[str, Any]:
    """The arguments with their defaults. One left at None is worked out by the code, so it says nothing."""
    try:
        signature = inspect.signature(maker)
    except (TypeError, ValueError):
        return plain_settings(arguments)
    try:
        signature.bind(**arguments)
    except TypeError as error:
        takes = ", ".join(signature.parameters) or "nothing"
        raise Refused(f"{error}; {name} takes {takes}, each as --arg NAME=VALUE") from None
    defaults = {key: each.default for key, each in signature.parameters.items() if each.default is not None}
    return plain_settings({**defaults, **arguments})


def _module_in(made: Any, name: str) -> Any:
    """A factory may return the model with its optimizer or tokenizer."""
    things = made if isinstance(made, (tuple, list)) else [made]
    modules = [each for each in things if isinstance(each, torch.nn.Module)]
    weighted = [each for each in modules if each.state_dict()] or modules
    if len(weighted) != 1:
        raise Refused(f"{name} gives {type(made).__name__}, where one torch.nn.Module is needed")
    return weighted[0]
