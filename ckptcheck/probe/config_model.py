"""Build the model that a config names, and nothing else that it names."""

from __future__ import annotations

import importlib
import os
import sys
from typing import Any

import torch

from . import weightless
from .best_fit import best_fit
from .causes import calls
from .causes.loaded import causes_of
from .describe import Unsupported
from .python_model import module_in
from .trace_load import trace_load


def answer(question: dict[str, Any]) -> dict[str, Any]:
    sys.dont_write_bytecode = True
    sys.argv = [question["path"]]
    sys.path[:] = [os.getcwd(), *sys.path, *question["folders"]]
    style = importlib.import_module(f".config_styles.{question['style']}", __package__)
    calls.install()
    with weightless.without_devices():
        models = [_built(style, question["config"], keys, question["is_sure"]) for keys in question["nodes"]]
        best = best_fit([each for each in models if each is not None], question["stored"])
        if question["is_sure"]:
            return _traced(models[0], question)
        if not best.is_plausible or best.part:
            raise Unsupported("none of the classes that it names is like the checkpoint")
        return _traced(best.model, question)


def _traced(model: Any, question: dict[str, Any]) -> dict[str, Any]:
    answer = trace_load(model, question)
    return {**answer, "causes": causes_of(model, answer, None, question, weightless.for_experiments)}


def _built(style: Any, config: dict[str, Any], keys: list[str], is_sure: bool) -> Any:
    """Where no key says that it is the model, only a subclass of Module is called."""
    if not is_sure:
        try:
            named = style.named_class(config, keys)
        except (ImportError, AttributeError):
            return None
        if not (isinstance(named, type) and issubclass(named, torch.nn.Module)):
            return None
    return module_in(weightless.build(lambda: style.instantiate(config, keys)), ".".join(keys) or "it")
