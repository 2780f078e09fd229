"""What the probe needs to search for the settings behind a misfit, and its answer in a config's words."""

from __future__ import annotations

from dataclasses import fields
from typing import Any

from ckptcheck.config.tree import Config
from ckptcheck.records.causes import FoundSetting, rebuild_of
from ckptcheck.records.checkpoint import Checkpoint
from ckptcheck.records.model import Model
from ckptcheck.records.options import DiffOptions
from ckptcheck.records.scripts import ScriptModel
from ckptcheck.records.settings import leaves
from ckptcheck.targets.interpreter import near
from ckptcheck.targets.model_answer import ModelAnswer
from ckptcheck.targets.request import Request
from ckptcheck.targets.training_config import config_of


def for_experiments(checkpoint: Checkpoint | None, options: DiffOptions) -> dict[str, Any]:
    """Saved settings go by their last names; of namesakes, the shallowest counts."""
    values = reversed(list(leaves(checkpoint.settings))) if checkpoint else ()
    saved = {path[-1]: value for path, value in values if isinstance(value, int | float | str | list)}
    return {"allow": options.allow, "put_back": options.put_back, "saved_values": saved}


def with_rebuild(model: Model, answer: ModelAnswer, request: Request) -> Model:
    """For the model of a config, whose settings are that config's."""
    rebuild = rebuild_of(answer.get("causes"), near)
    if rebuild is None:
        return model
    config = config_of(request) if request.document else None
    rebuild = rebuild._replace(settings=[_in_config(setting, model, config) for setting in rebuild.settings])
    return ScriptModel(**{each.name: getattr(model, each.name) for each in fields(model)}, rebuild=rebuild)


def _in_config(setting: FoundSetting, model: Model, config: Config | None) -> FoundSetting:
    last = setting.name.rpartition(".")[2]
    paths = [path for path, value in leaves(model.settings) if (path[-1], value) == (last, setting.now)]
    paths = [path for path in paths if ".".join(path).endswith(setting.name)] or paths
    if len(paths) != 1:
        return setting
    key = ".".join(paths[0])
    if config is None:
        return setting._replace(name=key, origin=model.path)
    # The value may come from a file that the config includes, or from an override, which has no file.
    span = config.origin(paths[0])
    return setting._replace(name=key, origin=span.label if span and span.path else key)
