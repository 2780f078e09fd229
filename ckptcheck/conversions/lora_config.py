"""The scale of a LoRA layer, which only PEFT's config records."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from typing import Any

from ckptcheck.conversions.base import LoraSettings, Unconvertible
from ckptcheck.records.wording import listing

CONFIG_NAME = "adapter_config.json"

# Any other setting that is on may change what a layer computes, and so stops a merge.
_UNDERSTOOD = {
    *("r", "rank_pattern", "lora_alpha", "alpha_pattern", "use_rslora", "use_dora", "lora_bias", "bias"),
    *("target_modules", "exclude_modules", "modules_to_save", "layers_to_transform", "layers_pattern"),
    *("fan_in_fan_out", "ensure_weight_tying", "init_lora_weights", "eva_config", "lora_dropout"),
    *("peft_type", "peft_version", "task_type", "auto_mapping", "base_model_name_or_path", "revision"),
    *("inference_mode", "runtime_config", "megatron_core", "qalora_group_size", "merge_weights"),
}
# PiSSA, OLoRA, LoftQ and their like change the base as they start.
_STARTS_THAT_KEEP_THE_BASE = (True, False, None, "gaussian", "eva", "orthogonal")
USE_PEFT = "Merge it with PEFT's merge_and_unload(), and save that"


def scale_of(layer: str, rank: int, lora: LoraSettings, has_magnitudes: bool) -> float:
    config = lora.config
    if config is not None:
        require_plain_lora(config)
        if config.get("use_dora") and not has_magnitudes:
            raise Unconvertible(f"{CONFIG_NAME} has use_dora, and the magnitudes are absent", USE_PEFT)
    if lora.scale is not None:
        return lora.scale
    if config is None:
        raise Unconvertible(
            f"no tensor records the scale of LoRA, and there is no {CONFIG_NAME} beside the checkpoint",
            f"Put the run's {CONFIG_NAME} there, or pass --lora-scale with its lora_alpha divided by r",
        )
    stated = _for_layer(layer, config, "r", "rank_pattern")
    if stated != rank:
        raise Unconvertible(
            f"{CONFIG_NAME} gives rank {stated}, and the tensors have rank {rank}",
            f"Use the {CONFIG_NAME} of the run that saved them",
        )
    alpha = _for_layer(layer, config, "lora_alpha", "alpha_pattern")
    return alpha / (math.sqrt(rank) if config.get("use_rslora") else rank)


def require_plain_lora(config: Mapping[str, Any]) -> None:
    if config.get("peft_type") != "LORA":
        raise Unconvertible(f"{CONFIG_NAME} is for {config.get('peft_type')}, and not for LoRA", USE_PEFT)
    if others := [name for name, value in config.items() if value and name not in _UNDERSTOOD]:
        raise Unconvertible(f"{CONFIG_NAME} sets {listing(others)}, which fix does not merge", USE_PEFT)


def require_untouched_base(config: Mapping[str, Any]) -> None:
    start = config.get("init_lora_weights")
    if start not in _STARTS_THAT_KEEP_THE_BASE:
        raise Unconvertible(f"init_lora_weights is {start}, which changed the base before training", USE_PEFT)


def _for_layer(layer: str, config: Mapping[str, Any], name: str, patterns: str) -> float:
    try:
        own = (v for key, v in (config.get(patterns) or {}).items() if re.match(rf"(.*\.)?({key})$", layer))
        value = next(own, config.get(name))
    except (re.error, AttributeError):
        value = None
    if isinstance(value, bool) or not isinstance(value, int | float) or not math.isfinite(value):
        raise Unconvertible(
            f"{CONFIG_NAME} gives no number in {name} or {patterns}",
            f"Use the {CONFIG_NAME} of the run that saved them",
        )
    return value
