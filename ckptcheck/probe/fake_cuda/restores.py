"""Record what is read, and what each `load_state_dict` was given and did with it."""

from __future__ import annotations

import functools
import itertools
import os
import threading
from contextlib import suppress
from typing import Any, Iterator, Mapping

import torch

from .. import failures, named_files
from ..causes import calls
from ..patching import Function, after_import, around
from . import causes, lookups, marks, stack, trained, training
from .session import emit, emit_once

MAX_NESTING = 2
MAX_FILES = 100
# A longer list is data, and not a model with its optimizer.
MAX_LISTED = 16


class _LoadState(threading.local):
    loading = False


_state = _LoadState()
_numbers = itertools.count()
# The file that each storage came from, by its address, and the last file that held weights.
_origins: dict[int, str] = {}
_last_file: dict[str, Any] = {}
_files_read: set[str] = set()


def install() -> None:
    around(torch, "load")(_load)
    around(torch.nn.Module, "load_state_dict")(_load_state_dict)
    after_import("safetensors.torch", lambda module: around(module, "load_file")(_load_safetensors))
    after_import("transformers.modeling_utils", _watch_pretrained)
    calls.install()
    trained.install()
    named_files.install(lambda path: emit_once("opened", path=path))
    for path, by in named_files.starts.items():
        emit("start", path=path, by=by)


def _load(original: Function, f: Any, *args: Any, **kwargs: Any) -> Any:
    name = f if isinstance(f, (str, os.PathLike)) else getattr(f, "name", None)
    try:
        content = original(f, *args, **kwargs)
    except FileNotFoundError:
        lookups.notice_absent(name or "", loading=True)
        raise
    if isinstance(name, (str, os.PathLike)):
        _notice_read(name, content)
    return content


def _load_safetensors(original: Function, filename: Any, device: Any = "cpu", **options: Any) -> Any:
    content = {name: tensor.to(device) for name, tensor in original(filename, **options).items()}
    _notice_read(filename, content)
    return content


def _watch_pretrained(module: Any) -> None:
    load = vars(module.PreTrainedModel)["from_pretrained"].__func__

    @functools.wraps(load)
    def from_pretrained(cls: type, *args: Any, **kwargs: Any) -> Any:
        if _state.loading:
            return load(cls, *args, **kwargs)
        # Some releases fill a model by one `load_state_dict` for each tensor.
        _state.loading = True
        try:
            model, outcome = load(cls, *args, **{**kwargs, "output_loading_info": True})
        finally:
            _state.loading = False
        name = args[0] if args else kwargs.get("pretrained_model_name_or_path")
        with marks.unwatched():
            event = _pretrained(model, outcome)
        emit("restore", **event, path=name and str(name))
        trained.watch(event["model"], model)
        return (model, outcome) if kwargs.get("output_loading_info") else model

    module.PreTrainedModel.from_pretrained = classmethod(from_pretrained)


def _pretrained(model: Any, outcome: Mapping[str, Any]) -> dict[str, Any]:
    """transformers names what it left out, and gives no shapes."""
    event = _before(model, {})
    del event["path"]
    resized = [one if isinstance(one, str) else one[0] for one in outcome.get("mismatched_keys", ())]
    missing = {*outcome["missing_keys"], *resized}
    body = "" if model.base_model is model else f"{model.base_model_prefix}."
    heads = [name for name in missing if not name.startswith(body) or "pooler." in name]
    unexpected = sorted(outcome["unexpected_keys"])
    given = {name: one for name, one in event["expected"].items() if name not in missing}
    return {
        **event,
        "loader": "from_pretrained",
        "strict": False,
        "given": {**given, **dict.fromkeys(unexpected, (None, ""))},
        "in_file": None,
        "missing": [name for name in event["expected"] if name in missing],
        "unexpected": unexpected,
        "fresh": [*heads, *resized],
    }


def _notice_read(name: Any, content: Any) -> None:
    path = os.path.abspath(os.fsdecode(name))
    # Some data sets read a file for each example.
    if len(_files_read) >= MAX_FILES or torch.utils.data.get_worker_info() is not None:
        return
    _files_read.add(path)
    emit_once("read", path=path)
    failures.note_loaded(path, content)
    with marks.unwatched():
        sets = list(_weight_sets(content, MAX_NESTING))
        for storage in (marks.storage_of(one) for weights in sets for one in weights.values()):
            if storage is not None:
                # Never released, so that no other storage gets the address.
                _origins[storage._weak_ref()] = path
        if any(sets):
            _last_file.update(path=path, tensors=_described(max(sets, key=len)))


def _address(tensor: Any) -> int:
    return int(getattr(marks.storage_of(tensor), "_cdata", 0))


def _described(tensors: Mapping[str, Any]) -> dict[str, Any]:
    """The shape and dtype of each. A lazy module's tensors have no shape yet."""
    return {
        name: (
            None if torch.nn.parameter.is_lazy(one) else list(one.shape),
            str(one.dtype).rpartition(".")[2],
        )
        for name, one in tensors.items()
    }


def _weight_sets(content: Any, depth: int) -> Iterator[dict[str, Any]]:
    if isinstance(content, Mapping):
        yield {key: one for key, one in content.items() if isinstance(key, str) and torch.is_tensor(one)}
        for value in content.values() if depth else ():
            yield from _weight_sets(value, depth - 1)
    elif type(content) in (list, tuple) and depth == MAX_NESTING and len(content) <= MAX_LISTED:
        for value in content:
            yield from _weight_sets(value, depth - 1)


def _load_state_dict(original: Function, model: Any, state_dict: Any, *args: Any, **kwargs: Any) -> Any:
    if _state.loading or not isinstance(state_dict, Mapping):
        return original(model, state_dict, *args, **kwargs)
    with marks.unwatched():
        event = _before(model, state_dict)
    event["strict"] = bool(args[0] if args else kwargs.get("strict", True))
    _state.loading = True
    try:
        result = original(model, state_dict, *args, **kwargs)
    except RuntimeError as error:
        emit("restore", **event, error=str(error)[-4000:], causes=_causes(model, event))
        raise
    finally:
        _state.loading = False
    # A copy between live models, in the middle of training, is not a restore.
    if event["path"] or result.missing_keys or not training.progress.steps:
        found = _causes(model, event) if result.missing_keys else None
        emit("restore", **event, missing=result.missing_keys, unexpected=result.unexpected_keys, causes=found)
        trained.watch(event["model"], model)
    return result


def _causes(model: Any, event: Mapping[str, Any]) -> Any:
    """Whatever goes wrong here must not reach the script."""
    with suppress(Exception):
        return causes.causes_of(model, event)
    return None


def _before(model: Any, given: Mapping[Any, Any]) -> dict[str, Any]:
    own = {name: one for name, one in model.state_dict(keep_vars=True).items() if torch.is_tensor(one)}
    tensors = {name: one for name, one in given.items() if isinstance(name, str) and torch.is_tensor(one)}
    # `state = model.state_dict(); state.update(what_matches)` hands the model its own values back.
    returned = [name for name, one in tensors.items() if name in own and marks.share_storage(one, own[name])]
    origins = (_origins.get(_address(one)) for one in tensors.values())
    path = next(filter(None, origins), None)
    if path is None and len(returned) == len(tensors):
        # Nothing came through the script's filter, so it is the last file read that was meant.
        path = _last_file.get("path")
    if "_ckptcheck_number" not in vars(model):
        vars(model)["_ckptcheck_number"] = next(_numbers)
    ties: dict[int, list[str]] = {}
    for name, one in own.items():
        ties.setdefault(id(one), []).append(name)
    return {
        "model": f"{vars(model)['_ckptcheck_number']}@{id(model)}",
        "kind": type(model).__name__,
        "path": path,
        "given": _described(tensors),
        "expected": _described(own),
        "returned": returned,
        "in_file": _last_file["tensors"] if path and path == _last_file.get("path") else None,
        "ties": [names for names in ties.values() if len(names) > 1],
        "by_library": stack.owner(stack.caller().f_code.co_filename) != "user",
        "site": stack.here(),
    }
