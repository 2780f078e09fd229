"""NeMo's files: `model_config.yaml`, `model_weights.ckpt`, and those that the config names as `nemo:NAME`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ckptcheck.formats.checkpoints import distributed, megatron
from ckptcheck.formats.checkpoints.file_readers import read_file
from ckptcheck.formats.checkpoints.parts import by_name, named_parts
from ckptcheck.records.checkpoint import Checkpoint
from ckptcheck.records.errors import COPY_AGAIN, CannotCheck, Fault, broken
from ckptcheck.records.facts.files import Broken
from ckptcheck.records.settings import leaves
from ckptcheck.records.source import Source

CONFIG = "model_config.yaml"

_WEIGHTS = "model_weights.ckpt"
_ARTIFACT = "nemo:"
_TOKENIZER_FILES = [("tokenizer", name) for name in ("model_path", "model", "vocab_path", "vocab_file")]
_TOKEN_LAYERS = ("ConvASRDecoder", "LSTMDecoder", "RNNTDecoder", "TransducerDecoder", "Joint")
_CHARACTER_LISTS = (("decoder", "vocabulary"), ("joint", "vocabulary"))


def read(folder: Source, files: Mapping[str, Source], key: str | None) -> Checkpoint | None:
    checkpoint = _weights(folder, files, key) if CONFIG in files else None
    if checkpoint is None:
        return None
    settings = _settings(files[CONFIG])
    artifacts = {
        path: named_parts(files[CONFIG], [value.removeprefix(_ARTIFACT)])[0]
        for path, value in leaves(settings)
        if isinstance(value, str) and value.startswith(_ARTIFACT)
    }
    for path, file in artifacts.items():
        if not (file.is_file() or file.is_dir()):
            raise broken(folder, f"lacks {file.name}, which {'.'.join(path)} in {CONFIG} names", COPY_AGAIN)
    companions, saved = {**checkpoint.companions, "nemo_config": files[CONFIG]}, dict(checkpoint.saved)
    tokenizers = [artifacts[path] for path in _TOKENIZER_FILES if path in artifacts]
    if tokenizers:
        companions["tokenizer"] = tokenizers[0]
    elif characters := [value for path, value in leaves(settings) if path in _CHARACTER_LISTS and value]:
        saved["vocabulary"] = characters[0]
    settings = _without_filled_in(settings)
    return replace(checkpoint, source=folder, settings=settings, companions=companions, saved=saved)


def _without_filled_in(table: Mapping[str, Any]) -> dict[str, Any]:
    """A training config has placeholders such as -1 for what NeMo takes from the vocabulary."""
    is_sized = str(table.get("_target_")).endswith(_TOKEN_LAYERS)
    return {
        name: _without_filled_in(value) if isinstance(value, Mapping) else value
        for name, value in table.items()
        if not (is_sized and name in ("num_classes", "vocab_size", "vocabulary"))
    }


def _weights(folder: Source, files: Mapping[str, Source], key: str | None) -> Checkpoint | None:
    if _WEIGHTS in files:
        return read_file(files[_WEIGHTS], key)
    if (inner := folder.child("model_weights")).is_dir():
        if found := distributed.read(inner, by_name(inner), key):
            return found
        raise CannotCheck(f"{folder} keeps its weights as zarr arrays, which ckptcheck does not read")
    return megatron.read_ranks(folder, files, key, _settings(files[CONFIG]))


def _settings(file: Source) -> dict[str, Any]:
    from ckptcheck.files.text import read_document

    try:
        table = read_document(file)
    except CannotCheck as obstacle:
        raise Fault(Broken(file.path, str(obstacle))) from None
    if not isinstance(table, dict):
        raise broken(file, "holds no table of settings")
    return table
