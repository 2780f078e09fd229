"""Build the model that a class or function of the user's makes."""

from __future__ import annotations

import ast
import dataclasses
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
from .config_objects import CONFIG_ARGUMENT, annotations_of, config_object
from .describe import Refused, config_settings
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
            arguments = _with_config_objects(maker, arguments, question)
            settings = _settings(maker, name, arguments)
            model = module_in(weightless.build(lambda: maker(**arguments)), name)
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


def _with_config_objects(maker: Any, given: dict[str, Any], question: dict[str, Any]) -> dict[str, Any]:
    """Each table as an object. A config that is needed and not given is the one that the checkpoint saved."""
    try:
        takes = inspect.signature(maker).parameters
    except (TypeError, ValueError):
        return given
    hints, arguments = annotations_of(maker), dict(given)
    if hasattr(maker, "config_class"):
        hints.setdefault("config", maker.config_class)
    configs = [n for n in takes if CONFIG_ARGUMENT.fullmatch(n) or dataclasses.is_dataclass(hints.get(n))]
    configs = [n for n in configs if takes[n].kind not in (takes[n].VAR_POSITIONAL, takes[n].VAR_KEYWORD)]
    for name, table in question.get("documents", {}).items():
        # A constructor that asks for a path reads the file itself.
        if name in configs and hints.get(name) is not str:
            arguments[name] = table
    needed = [name for name in configs if name not in given and takes[name].default is takes[name].empty]
    saved = question.get("saved_settings")
    if saved and len(needed) == 1:
        arguments[needed[0]] = saved[needed[0]] if isinstance(saved.get(needed[0]), dict) else saved
    tables = [name for name in configs if isinstance(arguments.get(name), dict)]
    is_open = any(each.kind is each.VAR_KEYWORD for each in takes.values())
    for name in [name for name in given if name not in takes]:
        # `--arg opt.width=8`, or `--arg width=8` where the one config has that setting.
        first, *keys = name.split(".")
        if first in tables and keys:
            _assign(arguments[first], keys, arguments.pop(name))
        elif len(tables) == 1 and first in arguments[tables[0]] and not is_open:
            _assign(arguments[tables[0]], [first, *keys], arguments.pop(name))
    return {n: config_object(value, hints.get(n)) if n in tables else value for n, value in arguments.items()}


def _assign(table: dict[str, Any], keys: list[str], value: Any) -> None:
    for key in keys[:-1]:
        table = table.setdefault(key, {})
    table[keys[-1]] = value


def _settings(maker: Any, name: str, arguments: dict[str, Any]) -> dict[str, Any]:
    """The arguments with their defaults. One left at None is worked out by the code, so it says nothing."""
    try:
        signature = inspect.signature(maker)
    except (TypeError, ValueError):
        return config_settings(arguments)
    try:
        signature.bind(**arguments)
    except TypeError as error:
        takes = ", ".join(signature.parameters) or "nothing"
        raise Refused(f"{error}; {name} takes {takes}, each as --arg NAME=VALUE") from None
    defaults = {key: each.default for key, each in signature.parameters.items() if each.default is not None}
    return config_settings({**defaults, **arguments})


def module_in(made: Any, name: str) -> Any:
    """A factory may return the model with its optimizer or tokenizer."""
    things = made if isinstance(made, (tuple, list)) else [made]
    modules = [each for each in things if isinstance(each, torch.nn.Module)]
    weighted = [each for each in modules if each.state_dict()] or modules
    if len(weighted) != 1:
        raise Refused(f"{name} gives {type(made).__name__}, where one torch.nn.Module is needed")
    return weighted[0]
