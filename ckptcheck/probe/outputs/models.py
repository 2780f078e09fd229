"""The models that `diff` builds without weights, built with them."""

from __future__ import annotations

import importlib
import os
import sys
from collections import OrderedDict
from contextlib import contextmanager
from typing import Any, Iterator
from unittest import mock

import torch

from .. import weightless
from ..describe import Refused
from . import stored

SHOWN_NAMES = 3


class _Built(BaseException):
    """Carries the model out of its builder."""


def blueprint(asked: dict[str, Any], scratch: str) -> Any:
    """A transformers model without weights, which knows its class and its config. None for any other."""
    if asked["builder"] != "transformers_model":
        return None
    from ..transformers_model import config_from, make_model, model_class

    question = asked["question"]
    config = config_from(question["config"], question["arguments"], scratch)
    kind = model_class(question["class"], config, "auto_map" in question["config"])
    return weightless.build(lambda: make_model(kind, config))


def from_pretrained(empty: Any, asked: dict[str, Any]) -> tuple[Any, list[str]]:
    import transformers

    dtype = "dtype" if int(transformers.__version__.split(".")[0]) >= 5 else "torch_dtype"
    model, told = type(empty).from_pretrained(
        None,
        config=empty.config,
        state_dict=stored.tensors(asked["tensors"]),
        output_loading_info=True,
        **{dtype: torch.float32},
    )
    return model.float(), [name for name, _ in model.named_parameters() if name in told["missing_keys"]]


def from_code(asked: dict[str, Any]) -> Any:
    """Each builder makes its model with `weightless.build`, and then hands it to `trace_load`."""

    def hand_over(model: Any, *_: Any, **__: Any) -> None:
        raise _Built(model)

    builder = importlib.import_module(f"..{asked['builder']}", __package__)
    with mock.patch.object(weightless, "build", lambda make: make()):  # noqa: SIM117
        with mock.patch.object(builder, "trace_load", hand_over):
            try:
                builder.answer(asked["question"])
            except _Built as built:
                return built.args[0].float()
    raise Refused("it gave no model")


def load(model: Any, asked: dict[str, Any]) -> list[str]:
    state: Any = OrderedDict(stored.tensors(asked["tensors"]))
    if asked["question"]["versions"] is not None:
        state._metadata = {path: {"version": n} for path, n in asked["question"]["versions"].items()}
    absent = set(model.load_state_dict(state, strict=False).missing_keys)
    every = model.state_dict(keep_vars=True)
    # One name of a tie fills it.
    filled = {id(value) for name, value in every.items() if name not in absent}
    missing = [name for name, value in model.named_parameters() if name in absent and id(value) not in filled]
    if missing:
        more = f" and {len(missing) - SHOWN_NAMES} more" if len(missing) > SHOWN_NAMES else ""
        raise Refused(f"it lacks {', '.join(missing[:SHOWN_NAMES])}{more}")
    return missing


def with_adapter(model: Any, adapter: dict[str, Any]) -> Any:
    """PEFT's own layers, unmerged, in a model whose modules keep their names."""
    import peft

    wrapped = peft.get_peft_model(model, peft.PeftConfig.from_peft_type(**adapter["config"]))
    peft.set_peft_model_state_dict(wrapped, stored.tensors(adapter["tensors"]))
    return wrapped.get_base_model()


@contextmanager
def own_imports() -> Iterator[None]:
    """Two versions of a project have modules of the same names, so the first one's are forgotten."""
    path, known = list(sys.path), set(sys.modules)
    try:
        yield
    finally:
        added = tuple(os.path.join(os.path.abspath(folder), "") for folder in sys.path if folder not in path)
        for name in set(sys.modules) - known:
            file = getattr(sys.modules[name], "__dict__", {}).get("__file__") or ""
            if file.startswith(added) and "-packages" not in file and not name.startswith("_ckptcheck"):
                del sys.modules[name]
        sys.path[:] = path
