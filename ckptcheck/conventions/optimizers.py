"""What each optimizer reads from restored state. `load_state_dict` replaces the options and checks none."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from ckptcheck.records.settings import setting
from ckptcheck.records.training import Optimizer


class OptimizerKind(NamedTuple):
    name: str
    # The options of a group, and the state of a parameter, for which it has no default after a restore.
    options: str
    moments: str = ""
    # Whether it was asked for by a name that several libraries give to classes of their own.
    is_any_form: bool = False

    def finds_all_in(self, optimizer: Optimizer) -> bool:
        options, moments = set(self.options.split()), set(self.moments.split())
        has_options = all(options <= group.options.keys() for group in optimizer.groups)
        return has_options and all(moments <= state.keys() for state in optimizer.moments.values() if state)


_TORCH_ADAFACTOR = OptimizerKind("adafactor", "beta2_decay d")
# One that reads all that another does comes before it.
_KINDS = (
    OptimizerKind("nadam", "betas eps momentum_decay", "exp_avg exp_avg_sq"),
    OptimizerKind("adam", "betas eps", "exp_avg exp_avg_sq"),
    OptimizerKind("adamax", "betas eps", "exp_avg exp_inf"),
    OptimizerKind("rmsprop", "alpha eps", "square_avg"),
    OptimizerKind("adadelta", "rho eps", "square_avg acc_delta"),
    OptimizerKind("adagrad", "lr_decay eps", "sum"),
    OptimizerKind("asgd", "lambd alpha t0", "ax"),
    OptimizerKind("rprop", "etas step_sizes", "prev step_size"),
    OptimizerKind("sgd", "momentum dampening"),
    OptimizerKind("nag", "momentum lr_old", "momentum_buffer"),
    OptimizerKind("adafactor", "decay_rate clip_threshold"),
    _TORCH_ADAFACTOR,
)
_NAMES = re.compile(r"nadam$|adamax|adam|rmsprop|adadelta|adagrad|asgd|rprop|sgd|^nag$|adafactor")
# Quantized, fused and paged forms keep their moments under names of their own.
_OTHER_FORMS = (OptimizerKind("adam", "betas"), OptimizerKind("sgd", "momentum"))


def kind_of_state(optimizer: Optimizer) -> OptimizerKind | None:
    """None for state that none of the known ones would have saved."""
    kinds = (*_KINDS, *_OTHER_FORMS) if optimizer.groups else ()
    return next((kind for kind in kinds if kind.finds_all_in(optimizer)), None)


def kind_named(settings: Mapping[str, Any]) -> OptimizerKind | None:
    """Of the optimizer that a config asks for."""
    for key in ("optimizer", "optim", "opt", "optimizer_name", "optimizer_type"):
        value = settings.get(key) or setting(settings, key)
        if isinstance(value, Mapping):
            names = ("_target_", "_component_", "class_path", "name", "type")
            value = next((value[name] for name in names if name in value), None)
        if isinstance(value, str) and (kind := _named(value.lower())):
            return kind
    return None


def _named(text: str) -> OptimizerKind | None:
    found = _NAMES.search(text.rpartition(".")[2])
    if found is None:
        return None
    is_torch = re.fullmatch(r"torch\.optim\..+|adamw_torch(_fused)?", text) is not None
    if is_torch and found[0] == _TORCH_ADAFACTOR.name:
        return _TORCH_ADAFACTOR
    return next(kind for kind in _KINDS if kind.name == found[0])._replace(is_any_form=not is_torch)
