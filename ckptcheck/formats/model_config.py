"""Tell a config that transformers saved."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any


def is_model_config(settings: Mapping[str, Any]) -> bool:
    return isinstance(settings.get("model_type"), str) and (
        "architectures" in settings or "transformers_version" in settings or "vocab_size" in settings
    )


def is_own_config(settings: Mapping[str, Any]) -> bool:
    """Whether a library wrote all of it for one model or adapter."""
    return is_model_config(settings) or "peft_type" in settings or "_diffusers_version" in settings
