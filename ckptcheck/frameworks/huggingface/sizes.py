"""The sizes of a transformers config that a checkpoint's tensors show, for when the model is not built."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from ckptcheck.conventions.implied import implied_settings
from ckptcheck.frameworks.huggingface.conventions import TransformersConventions
from ckptcheck.records.checkpoint import Checkpoint
from ckptcheck.records.settings import HIDDEN_SIZE_NAMES

_NAMES = {
    "layers": ("num_hidden_layers", "n_layer", "n_layers"),
    "width": (*HIDDEN_SIZE_NAMES, "dim"),
    "feed_forward": ("intermediate_size",),
}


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
    embeddings = TransformersConventions(checkpoint).embeddings()
    yield from (("type_vocab_size", table.rows) for table in embeddings if table.role == "types")
    tables = [table.rows for table in embeddings if table.role == "tokens"]
    # Some families add a few rows, or round up.
    stated = config.get("vocab_size")
    if tables and type(stated) is int and (tables[0] <= stated or config["model_type"] in _PLAIN_FAMILIES):
        yield "vocab_size", tables[0]
    # For any other family the shapes give at most a warning, as they do against any config.
    if config["model_type"] in _PLAIN_FAMILIES and not config.get("quantization_config"):
        for quantity, shown in implied_settings(checkpoint.tensors, embeddings).items():
            yield from ((name, shown.value) for name in _NAMES.get(quantity, ()))


# Families in which each of these settings is a dimension or a depth just as it stands.
_PLAIN_FAMILIES = {
    *("bert", "roberta", "xlm-roberta", "camembert", "distilbert", "electra", "deberta", "deberta-v2"),
    *("gpt2", "gpt_neo", "gpt_neox", "gptj", "opt", "bloom", "falcon", "llama", "mistral", "mixtral", "phi"),
    *("phi3", "gemma", "gemma2", "gemma3_text", "qwen2", "qwen3", "olmo", "olmo2", "granite", "starcoder2"),
    *("mpnet", "t5", "mt5", "bart", "mbart", "marian", "whisper", "wav2vec2", "hubert"),
    *("vit", "deit", "beit", "dinov2"),
}
