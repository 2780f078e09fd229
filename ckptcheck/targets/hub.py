"""A config.json as Hugging Face libraries save it, alone or in a model folder."""

from __future__ import annotations

from dataclasses import replace

from ckptcheck.files.text import starts_as_json_object
from ckptcheck.frameworks.huggingface import is_config
from ckptcheck.records.target import Target
from ckptcheck.targets.request import Request


def load(request: Request) -> Target | None:
    config = named_config(request, "config.json")
    document = config.document if config else None
    if config is None or document is None:
        return None
    is_plain_config = isinstance(document.get("model_type"), str) and config.source.name == "config.json"
    if "peft_type" in document:
        return Target(config.source.path, "config", settings=document)
    if "pretrained_cfg" in document and isinstance(document.get("architecture"), str):
        from ckptcheck.targets.timm import timm_target

        return timm_target(config, document)
    if is_config(document) or (is_plain_config and request.options.model_class):
        from ckptcheck.targets.transformers import transformers_target

        return transformers_target(request, config.source, document)
    return None


def named_config(request: Request, name: str) -> Request | None:
    """The request for the JSON file that was named, or for the folder's file of this name."""
    source = request.source
    if source.is_dir():
        return replace(request, source=source.child(name)) if source.child(name).is_file() else None
    return request if source.is_file() and starts_as_json_object(source) else None
