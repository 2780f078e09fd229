"""What a checkpoint holds for resuming: optimizers, schedulers and the trainer's own records."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from ckptcheck.records.checkpoint import Tensor


class ParameterGroup(NamedTuple):
    # Keys of `Optimizer.moments`. Usually indexes, which count through the groups and not the state dict.
    parameters: tuple[Any, ...]
    # lr, betas and so on; also `param_names`, where the optimizer was given named parameters.
    options: Mapping[str, Any]


class Optimizer(NamedTuple):
    # The key or file that holds it, and its node in that file's graph.
    where: str
    node: Any
    groups: tuple[ParameterGroup, ...]
    # For each parameter that has had a gradient: exp_avg, momentum_buffer and the like.
    moments: Mapping[Any, Mapping[str, Tensor]]


class TrainingState(NamedTuple):
    optimizers: tuple[Optimizer, ...]
    schedulers: tuple[Mapping[str, Any], ...]
    # The other saved entries and companion files, as plain values.
    records: Mapping[str, Any]
