"""What the probe needs to search for the settings behind a misfit, and its answer in a config's words."""

from __future__ import annotations

from dataclasses import fields
from typing import Any

from ckptcheck.records.causes import FoundSetting, rebuild_of
from ckptcheck.records.checkpoint import Checkpoint
from ckptcheck.records.model import Model
from ckptcheck.records.options import DiffOptions
from ckptcheck.records.scripts import ScriptModel
from ckptcheck.records.settings import leaves
from ckptcheck.targets.interpreter import near
from ckptcheck.targets.model_answer import ModelAnswer


def for_experiments(checkpoint: Checkpoint | None, options: DiffOptions) -> dict[str, Any]:
    """Saved settings go by their last names; of namesakes, the shallowest counts."""
    values = reversed(list(leaves(checkpoint.settings))) if checkpoint else ()
    saved = {path[-1]: value for path, value in values if isinstance(value, int | float | str | list)}
    return {"allow": options.allow, "put_back": options.put_back, "saved_values": saved}


def with_rebuild(model: Model, answer: ModelAnswer) -> Model:
    """For the model of a config, whose settings are that config's."""
    rebuild = rebuild_of(answer.get("causes"), near)
    if rebuild is None:
        return model
    rebuild = rebuild._replace(settings=[_in_config(setting, model) for setting in rebuild.settings])
    return ScriptModel(**{each.name: getattr(model, each.name) for each in fields(model)}, rebuild=rebuild)


def _in_config(setting: FoundSetting, model: Model) -> FoundSetting:
    last = setting.name.rpartition(".")[2]
    keys = [
        ".".join(path) for path, value in leaves(model.settings) if (path[-1], value) == (last, setting.now)
    ]
    keys = [key for key in keys if key.endswith(setting.name)] or keys
    return setting._replace(name=keys[0], origin=model.path) if len(keys) == 1 else setting
