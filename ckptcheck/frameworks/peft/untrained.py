"""A LoRA config against the base that it is about to wrap, before there is any adapter."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from ckptcheck.frameworks.huggingface import model as transformers
from ckptcheck.frameworks.peft.tensors import is_targeted
from ckptcheck.records.checkpoint import Checkpoint, Tensor
from ckptcheck.records.errors import CannotCheck
from ckptcheck.records.facts import Fact
from ckptcheck.records.facts.trainers import NothingToAdapt
from ckptcheck.records.model import Model
from ckptcheck.targets.request import Request

# A tied output layer is a module, and is in no file.
_TIED = ("lm_head",)


def load(request: Request, file: Request) -> Model | None:
    """The checkpoint's own model, which must have a module that `file`, an adapter config, names."""
    base, config = request.checkpoint, file.document or {}
    own = base.companions.get("config") if base else None
    if base is None or own is None or "adapter_config" in base.companions or not names_modules(config):
        return None
    if "model_type" not in base.settings:
        return None
    model = transformers.load(replace(request, source=own), own, dict(base.settings))
    if model.tensors is None:
        refusal = refusal_by_files(base, config)
    else:
        refusal = _refusal(base.path, config, model.tensors, ())
    remarks = (*model.remarks, refusal) if refusal else model.remarks
    return replace(model, path=f"{own} under {file.source}", remarks=remarks)


def names_modules(config: Mapping[str, Any]) -> bool:
    """Otherwise PEFT picks them itself."""
    targets = config.get("target_modules")
    return (
        bool(targets)
        and targets not in ("all-linear", ["all-linear"])
        and not config.get("target_parameters")
    )


def needs_built_names(base: Checkpoint, config: Mapping[str, Any]) -> bool:
    """Whether a pattern spells out a module's whole path, which is often another in the files."""
    targets = config.get("target_modules")
    return isinstance(targets, str) and "." in targets.lstrip(".*\\") and not keeps_its_names(base)


def refusal_by_files(base: Checkpoint, config: Mapping[str, Any]) -> Fact | None:
    refusal = None if needs_built_names(base, config) else _refusal(base.path, config, base.tensors, _TIED)
    return replace(refusal, severity="warning") if refusal and not keeps_its_names(base) else refusal


def keeps_its_names(base: Checkpoint) -> bool:
    """transformers renames the modules of many encoders, and of experts, as it loads them."""
    classes = " ".join(map(str, base.settings.get("architectures") or ()))
    is_decoder = "ForCausalLM" in classes or "LMHeadModel" in classes
    return is_decoder and not any("expert" in name for name in base.tensors)


def targeted(config: Mapping[str, Any], tensors: Iterable[str], further: Iterable[str] = _TIED) -> set[str]:
    modules = set(further)
    for name in tensors:
        while (name := name.rpartition(".")[0]) and name not in modules:
            modules.add(name)
    try:
        return {module for module in modules if is_targeted(module, config)}
    except (re.error, TypeError, AttributeError) as error:
        raise CannotCheck(f"the target modules are not in a form that PEFT reads: {error}") from None


def _refusal(
    path: str, config: Mapping[str, Any], tensors: Mapping[str, Tensor], tied: Iterable[str]
) -> Fact | None:
    if targeted(config, tensors, tied):
        return None
    layers = (name.split(".")[-2] for name, one in tensors.items() if len(one.shape) > 1 and "." in name)
    return NothingToAdapt(path, config["target_modules"], list(dict.fromkeys(layers)))
