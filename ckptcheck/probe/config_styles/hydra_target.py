"""`_target_`, by Hydra's own `instantiate`."""

from __future__ import annotations

import functools
from typing import Any

import hydra
from omegaconf import OmegaConf

from . import imported, table_at


def named_class(config: dict[str, Any], keys: list[str]) -> Any:
    return imported(table_at(config, keys)["_target_"])


def instantiate(config: dict[str, Any], keys: list[str]) -> Any:
    try:
        made = hydra.utils.instantiate(table_at(OmegaConf.create(config), keys))
    except Exception as error:
        # Hydra's own error has neither the user's line nor the kind of the failure.
        cause: BaseException = error
        while cause.__cause__ is not None and not hasattr(cause, "name"):
            cause = cause.__cause__
        raise cause from None
    return made() if isinstance(made, functools.partial) else made
