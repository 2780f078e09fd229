"""`target` and `params`, as in latent diffusion. The model builds the tables inside it by itself."""

from __future__ import annotations

from typing import Any

from ..config_objects import with_attributes
from . import imported, table_at


def named_class(config: dict[str, Any], keys: list[str]) -> Any:
    return imported(table_at(config, keys)["target"])


def instantiate(config: dict[str, Any], keys: list[str]) -> Any:
    try:
        from omegaconf import OmegaConf

        tree = OmegaConf.create(config)
    except ImportError:
        tree = with_attributes(config)
    return named_class(config, keys)(**(table_at(tree, keys).get("params") or {}))
