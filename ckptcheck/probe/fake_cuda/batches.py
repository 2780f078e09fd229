"""Count what the labels of each training batch hold, where a model takes them as transformers' do."""

from __future__ import annotations

import threading
import weakref
from typing import Any

import torch

from ..patching import Function, after_import, around
from . import stack
from .session import emit

IGNORED = -100


class _Inside(threading.local):
    """A wrapper hands the same batch on to the model in it."""

    model = False


_inside = _Inside()
_tokenizers: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()


def install() -> None:
    around(torch.nn.Module, "__call__")(_call_module)
    after_import("transformers.tokenization_utils_base", _watch_tokenizers)


def _watch_tokenizers(module: Any) -> None:
    @around(module.PreTrainedTokenizerBase, "__init__")
    def remember(original: Function, tokenizer: Any, /, *args: Any, **kwargs: Any) -> None:
        original(tokenizer, *args, **kwargs)
        _tokenizers[id(tokenizer)] = tokenizer


def _call_module(original: Function, module: Any, /, *args: Any, **kwargs: Any) -> Any:
    if _inside.model or not ("labels" in kwargs or "input_ids" in kwargs):
        return original(module, *args, **kwargs)
    inputs = _rows(kwargs.get("input_ids", args[0] if args else None))
    labels = _rows(kwargs.get("labels"))
    if torch.is_grad_enabled() and (inputs or labels):
        _describe(module, inputs, labels, _rows(kwargs.get("attention_mask")))
    _inside.model = True
    try:
        return original(module, *args, **kwargs)
    finally:
        _inside.model = False


def _rows(tensor: Any) -> list[list[int]]:
    if not isinstance(tensor, torch.Tensor) or tensor.dim() != 2 or tensor.is_floating_point():
        return []
    try:
        rows: list[list[int]] = tensor.tolist()
    except RuntimeError:
        # On the meta device, and under vmap and its kin, there are no values to read.
        return []
    return rows


def _describe(module: Any, inputs: list[list[int]], labels: list[list[int]], mask: list[list[int]]) -> None:
    model = next((one for one in module.modules() if hasattr(type(one), "can_generate")), None)
    generates = _generates(model)
    is_decoder = generates and not getattr(getattr(model, "config", None), "is_encoder_decoder", False)
    start, pad = _special("bos_token_id"), _special("pad_token_id")
    ends = _ends(model) if generates else []
    is_aligned = _shape(inputs) == _shape(labels)
    if _shape(mask) != _shape(inputs):
        mask = [[1] * len(row) for row in inputs]
    texts = [[one for one, is_seen in zip(row, seen) if is_seen] for row, seen in zip(inputs, mask)]
    if is_decoder and is_aligned:
        padded = sum(_has_label_under_padding(row, seen) for row, seen in zip(labels, mask))
    else:
        padded = sum(row[-2:] == [pad, pad] for row in labels) if generates else 0
    # A start token that also pads or ends a text may well come twice.
    is_start_shared = start == pad or start in ends
    doubled = 0 if is_start_shared else sum(row[:2] == [start, start] for row in texts)
    idle = sum(all(one == IGNORED for one in row) for row in labels)
    # A first token that is seen and has no label is a masked prompt's, and no padding.
    prompted = sum(row[:1] == [IGNORED] and seen[:1] == [1] for row, seen in zip(labels, mask))
    emit(
        "batch",
        site=stack.here(),
        rows=len(inputs or labels),
        labelled=len(labels),
        idle=idle,
        prompted=prompted,
        doubled=doubled,
        padded=padded,
        uneven=len(labels) if is_decoder and inputs and not is_aligned else 0,
        input_ends=_occurrences(ends, texts),
        label_ends=_occurrences(ends, labels),
        start=start,
        pad=pad,
        ends=ends,
    )


def _generates(model: Any) -> bool:
    return model is not None and bool(model.can_generate()) and "MaskedLM" not in type(model).__name__


def _has_label_under_padding(labels: list[int], mask: list[int]) -> bool:
    return any(label != IGNORED and not is_seen for label, is_seen in zip(labels, mask))


def _occurrences(ids: list[int], rows: list[list[int]]) -> int:
    return sum(row.count(one) for row in rows for one in ids)


def _shape(rows: list[list[int]]) -> list[int]:
    return [len(row) for row in rows]


def _special(name: str) -> int | None:
    """As the script's tokenizers have it now, where they agree."""
    found = {getattr(tokenizer, name, None) for tokenizer in list(_tokenizers.values())} - {None}
    return found.pop() if len(found) == 1 else None


def _ends(model: Any) -> list[int]:
    stated = getattr(getattr(model, "generation_config", None), "eos_token_id", None)
    ends = [_special("eos_token_id"), *(stated if isinstance(stated, list) else [stated])]
    return sorted({end for end in ends if isinstance(end, int)})
