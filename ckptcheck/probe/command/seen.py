"""Note each file of weights that the command opens, and each model and optimizer that it restores."""

from __future__ import annotations

import os
from typing import Any, Iterator, Mapping

import torch

from ..best_fit import unwrapped
from ..describe import described
from ..fake_cuda import stack
from .asked import question, real_path

MAX_NESTING = 4
MAX_FILES = 64
# A list of more items than this is data.
MAX_ITEMS = 16

_MARK = "_ckptcheck_file"
# The moments that have their parameter's shape in every optimizer that keeps them.
_MOMENTS = ("exp_avg", "momentum_buffer", "square_avg")

files: dict[str, dict[str, Any]] = {}
optimizers: list[dict[str, Any]] = []
# Each saved optimizer's groups, with the file that held them.
_saved_groups: list[tuple[Any, str]] = []


def note_file(path: Any, content: Any) -> None:
    if not _is_watched(path):
        return
    real, has_weights = real_path(path), False
    for table in _tables(content, 0):
        if "param_groups" in table and "state" in table:
            _saved_groups.append((table["param_groups"], real))
        for name, value in table.items():
            if isinstance(value, torch.Tensor):
                setattr(value, _MARK, real)
                has_weights = has_weights or str(name).endswith((".weight", "bias"))
    is_model = isinstance(content, torch.nn.Module)
    if has_weights or is_model:
        _entry(real)["is_whole_model"] = is_model


def _is_watched(path: Any) -> bool:
    return question["watches"] and isinstance(path, (str, os.PathLike)) and not question.get("is_experiment")


def note_opened(path: Any) -> None:
    """For a file that is read tensor by tensor, or that could not be read."""
    if _is_watched(path):
        _entry(real_path(path))


def note_pretrained(name: Any) -> None:
    if _is_watched(name):
        entry = _entry(real_path(name) if os.path.exists(name) else os.fspath(name))
        entry["is_loaded"] = True


def note_load(model: Any, state: Mapping[str, Any], is_exact: bool) -> None:
    """`is_exact` says that the state had the model's names and shapes, and no others."""
    sources = {getattr(value, _MARK, None) for value in state.values()}
    own = model.state_dict(keep_vars=True) if any(sources) else {}
    for path in filter(None, sources):
        entry = _entry(path)
        entry["is_loaded"] = True
        entry["is_exact"] = entry["is_exact"] and is_exact and len(sources) == 1
        entry["models"][type(unwrapped(model)).__name__] = [described(own.get(name)) for name in state]


def note_optimizer(optimizer: Any, saved: Mapping[str, Any]) -> None:
    """Does what torch's `load_state_dict` does, but for the moments, which would take memory."""
    old, new = saved["param_groups"], optimizer.param_groups
    was, now = ([len(group["params"]) for group in side] for side in (old, new))
    # A script that has rebuilt the groups most likely took them from the last file that had any.
    holders = [path for groups, path in _saved_groups if groups is old] or [p for _, p in _saved_groups]
    if holders:
        # Sharded and low-rank optimizers keep their moments in forms of their own.
        is_plain = type(optimizer).__module__.startswith("torch.optim.")
        wrong = list(_wrong_moments(saved, new)) if was == now and is_plain else []
        optimizers.append({"path": holders[-1], "site": stack.here(), "was": was, "now": now, "wrong": wrong})
    if was != now:
        raise ValueError(f"the saved optimizer has parameter groups of {was}, and this one of {now}")
    for group, options in zip(new, old):
        group.update({name: value for name, value in options.items() if name != "params"})


def awaits_optimizer() -> bool:
    """Whether a file that was opened holds an optimizer, and none has been restored yet."""
    return bool(_saved_groups) and not optimizers


def _wrong_moments(saved: Mapping[str, Any], groups: Any) -> Iterator[list[Any]]:
    keys = [key for group in saved["param_groups"] for key in group["params"]]
    parameters = [each for group in groups for each in group["params"]]
    for place, (key, parameter) in enumerate(zip(keys, parameters)):
        state = saved["state"].get(key, {})
        moment: Any = next((state[name] for name in _MOMENTS if torch.is_tensor(state.get(name))), None)
        if moment is None or torch.nn.parameter.is_lazy(parameter):
            continue
        if moment.shape != parameter.shape:
            yield [place, list(moment.shape), list(parameter.shape)]


def _entry(path: str) -> dict[str, Any]:
    new = {"site": stack.here(), "is_loaded": False, "is_exact": True, "is_whole_model": False, "models": {}}
    return files.setdefault(path, new) if len(files) < MAX_FILES else files.get(path, new)


def _tables(value: Any, depth: int) -> Iterator[Mapping[Any, Any]]:
    if isinstance(value, dict):
        yield value
        inner = list(value.values())
    else:
        inner = list(value) if type(value) in (list, tuple) and len(value) <= MAX_ITEMS else []
    for item in inner if depth < MAX_NESTING else ():
        yield from _tables(item, depth + 1)
