"""Build a transformers model from its config. No code of a model's repository is ever imported."""

from __future__ import annotations

import copy
import json
import os
from typing import Any

import transformers

from . import weightless
from .describe import Refused, Unsupported, model_answer, plain_settings
from .transformers_loading import as_saved, load

# Entries that would make transformers import or fetch code, or read further files.
_NOT_FOLLOWED = ("auto_map", "custom_pipelines", "configuration_files", "trust_remote_code")


def answer(question: dict[str, Any]) -> dict[str, Any]:
    transformers.logging.set_verbosity_error()
    config = config_from(question["config"], question["arguments"], question["scratch"])
    settings = _settings(config)
    kind = model_class(question["class"], config, "auto_map" in question["config"])
    model = weightless.build(lambda: make_model(kind, copy.deepcopy(config)))
    result = model_answer(model)
    settings["architectures"] = [type(model).__name__]
    # Weights take the config's dtype, or else keep their own.
    dtype = settings.get("dtype") or settings.get("torch_dtype")
    for entry in filter(None, result["tensors"].values()):
        entry[1] = dtype if isinstance(dtype, str) and "float" in entry[1] else ""
    if question["stored"] is not None:
        result.update(load(model, question["stored"], question["saved"].get("architectures")))
    elif question["as_saved"]:
        result.update(as_saved(model, result))
    return {**result, "settings": settings, "saved": _saved(question), "prefix": model.base_model_prefix}


def config_from(table: dict[str, Any], overrides: dict[str, Any], scratch: str) -> Any:
    if table["model_type"] not in transformers.CONFIG_MAPPING:
        if "auto_map" in table:
            raise Unsupported("it needs its repository's code, which is not run unless named as FILE.py:NAME")
        raise Unsupported(f"transformers {transformers.__version__} has no model type {table['model_type']}")
    with open(os.path.join(scratch, "config.json"), "w", encoding="utf-8") as stream:
        json.dump(_inert(table), stream)
    config, unused = transformers.AutoConfig.from_pretrained(
        scratch, trust_remote_code=False, return_unused_kwargs=True, **_inert(overrides)
    )
    unknown = [name for name in overrides if name in unused]
    if unknown:
        raise Refused(f"{type(config).__name__} has no setting {unknown[0]}")
    return config


def _inert(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    return {
        name: _inert(inner)
        for name, inner in value.items()
        if name not in _NOT_FOLLOWED and "_implementation" not in name
    }


def _settings(config: Any) -> dict[str, Any]:
    return plain_settings(config.to_dict())


def _saved(question: dict[str, Any]) -> dict[str, Any] | None:
    """The checkpoint's config with the same defaults and spellings."""
    try:
        return _settings(config_from(question["saved"], {}, question["scratch"]))
    except Exception:
        return None


def model_class(given: str | None, config: Any, has_own_code: bool) -> Any:
    name = given or (config.architectures or ["AutoModel"])[0]
    kind: Any = getattr(transformers, name, None)
    if isinstance(kind, type) and (hasattr(kind, "_model_mapping") or hasattr(kind, "base_model_prefix")):
        if hasattr(kind, "_model_mapping") and type(config) not in kind._model_mapping:
            problem = Refused if given else Unsupported
            raise problem(f"{name} has no model of the type {config.model_type}; name another with --class")
        return kind
    if given:
        raise Refused(f"transformers {transformers.__version__} has no model class {name}")
    if has_own_code:
        raise Unsupported(f"{name} is its repository's code, which is not run unless named as FILE.py:NAME")
    raise Unsupported(f"transformers {transformers.__version__} has no class {name}; name one with --class")


def make_model(kind: Any, config: Any) -> Any:
    if hasattr(kind, "_model_mapping"):
        return kind.from_config(config, trust_remote_code=False)
    # A class for one part, such as CLIP's vision tower, takes that part of the config.
    wanted = kind.config_class
    parts = [part for part in vars(config).values() if type(part) is wanted]
    return kind(parts[0] if parts and type(config) is not wanted else config)
