"""The sizes of a transformers config that a checkpoint's tensors show, for when the model is not built."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from ckptcheck.frameworks.huggingface.conventions import TransformersConventions
from ckptcheck.records.checkpoint import Checkpoint, Tensor

_LAYER = re.compile(r"^(.*?\b(?:layers?|h|blocks?))\.(\d+)\.")
_NORM = re.compile(r"(norm|ln)\w*\.weight$", re.I)
_FEED_FORWARD = re.compile(r"\.\d+\.(mlp\.up_proj|intermediate\.dense|(mlp\.)?fc1)\.weight$")


def saved_sizes(checkpoint: Checkpoint, config: Mapping[str, Any]) -> dict[str, Any]:
    """The checkpoint's settings, with those that its tensors show put in their place."""
    settings = dict(checkpoint.settings)
    if any(isinstance(part, Mapping) and "model_type" in part for part in config.values()):
        return settings  # A model of several parts has several of each size.
    for name, size in _shown(replace(checkpoint, settings=config), config):
        if type(config.get(name)) is int and settings.get(name, config[name]) == config[name]:
            settings[name] = size
    return settings


def _shown(checkpoint: Checkpoint, config: Mapping[str, Any]) -> Iterator[tuple[str, int]]:
    tensors = checkpoint.tensors
    dimensions = {size for tensor in tensors.values() for size in tensor.shape}
    embeddings = TransformersConventions(checkpoint).embeddings()
    yield from (("type_vocab_size", table.rows) for table in embeddings if table.role == "types")
    tables = [table.rows for table in embeddings if table.role == "tokens"]
    # Some families add a few rows, or round up.
    stated = config.get("vocab_size")
    if tables and type(stated) is int and (tables[0] <= stated or config["model_type"] in _PLAIN_FAMILIES):
        yield "vocab_size", tables[0]
    widths = [t.shape[0] for name, t in tensors.items() if len(t.shape) == 1 and _NORM.search(name)]
    for name in ("hidden_size", "d_model", "n_embd", "dim") if widths else ():
        if type(stated := config.get(name)) is int:
            yield name, stated if stated in dimensions else Counter(widths).most_common(1)[0][0]
    inner = {t.shape[0] for name, t in tensors.items() if len(t.shape) == 2 and _FEED_FORWARD.search(name)}
    if len(inner) == 1 and config["model_type"] in _PLAIN_FAMILIES and not config.get("quantization_config"):
        yield "intermediate_size", inner.pop()
    depths = _depths(tensors)
    if len(depths) == 1 and config["model_type"] in _PLAIN_FAMILIES:
        yield from ((name, depths[0]) for name in ("num_hidden_layers", "n_layer", "n_layers"))


def _depths(tensors: Mapping[str, Tensor]) -> list[int]:
    stacks: dict[str, int] = {}
    for found in filter(None, map(_LAYER.match, tensors)):
        stacks[found[1]] = max(stacks.get(found[1], 0), int(found[2][:9]) + 1)
    return list(stacks.values())


# Families in which each of these settings is a dimension or a depth just as it stands.
_PLAIN_FAMILIES = {
    *("bert", "roberta", "xlm-roberta", "camembert", "distilbert", "electra", "deberta", "deberta-v2"),
    *("gpt2", "gpt_neo", "gpt_neox", "gptj", "opt", "bloom", "falcon", "llama", "mistral", "mixtral", "phi"),
    *("phi3", "gemma", "gemma2", "gemma3_text", "qwen2", "qwen3", "olmo", "olmo2", "granite", "starcoder2"),
    *("mpnet", "t5", "mt5", "bart", "mbart", "marian", "whisper", "wav2vec2", "hubert"),
    *("vit", "deit", "beit", "dinov2"),
}
