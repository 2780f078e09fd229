"""Build a model from an MMEngine config, by the registry of the project that it names."""

from __future__ import annotations

import importlib
import os
import sys
from typing import Any

from mmengine.config import Config, DictAction
from mmengine.registry import MODELS, init_default_scope

from . import weightless
from .describe import Refused, model_answer, plain_settings
from .trace_load import trace_load, with_spare_parts_dropped


def answer(question: dict[str, Any]) -> dict[str, Any]:
    sys.dont_write_bytecode = True
    sys.path.insert(0, os.getcwd())
    with weightless.without_devices():
        config = Config.fromfile(question["path"])
        config.merge_from_dict({name: DictAction._parse_iterable(text) for name, text in question["options"]})
        config.merge_from_dict(question["arguments"])
        if "model" not in config:
            raise Refused("it has no `model`")
        if config.get("default_scope"):
            importlib.import_module(config.default_scope)
            init_default_scope(config.default_scope)
        model = weightless.build(lambda: MODELS.build(config.model))
        if question["stored"] is None:
            return {**model_answer(model), "settings": {"model": plain_settings(config.model)}}
        result = trace_load(model, question)
    # Its loader logs a tensor of another shape, and goes on.
    tensors = result["tensors"]
    stored = question["stored"]
    skipped = [name for name in stored if tensors.get(name) and tensors[name][0] != stored[name][0]]
    if question["resume"] or not all("head" in name for name in skipped):
        skipped = []
    result["arrivals"] = {
        name: each for name, each in result.get("arrivals", {}).items() if name not in skipped
    }
    result.update(withheld=skipped, lenient=True, settings={"model": plain_settings(config.model)})
    return with_spare_parts_dropped(result, stored)
