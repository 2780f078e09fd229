"""Look for the settings behind a restore that does not fit."""

from __future__ import annotations

import os
import re
import sys
from typing import Any, Mapping

from .. import weightless
from ..causes.misfit import Goal
from .session import plan

# A script may try one file after another.
MAX_SEARCHES = 3

_SHARD = re.compile(r"\d-of-\d")
_searches: list[str] = []


def causes_of(model: Any, event: Mapping[str, Any]) -> Any:
    """`event` describes the call of `load_state_dict`."""
    wanted, built = (
        {name: tuple(shape) for name, (shape, _) in event[side].items() if shape is not None}
        for side in ("given", "expected")
    )
    goal = Goal(wanted, event["strict"])
    is_one_file = event["path"] and not _SHARD.search(event["path"])
    if not is_one_file or len(_searches) >= MAX_SEARCHES or not goal.misfits(built, built):
        return None
    from ..causes.experiment import causes

    _searches.append(event["path"])
    return causes(model, goal, {}, _without_weights)


def _without_weights() -> Any:
    """What a constructor does in an experiment is no event of the run."""
    plan.update(log=os.devnull, steps=sys.maxsize)
    weightless.without_devices()
    return weightless.for_experiments()
