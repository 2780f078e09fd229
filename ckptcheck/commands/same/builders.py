"""How the model of each side is built, and what it is given."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ckptcheck.files.locate import locate
from ckptcheck.files.text import head_text, read_json, read_text
from ckptcheck.formats.checkpoints import read_file, reader_for
from ckptcheck.formats.vocabularies import tokenizer
from ckptcheck.records.checkpoint import Checkpoint, Tensor
from ckptcheck.records.errors import CannotCheck
from ckptcheck.records.options import DiffOptions, SameOptions
from ckptcheck.records.source import Source
from ckptcheck.records.wording import path_word
from ckptcheck.targets import python_code
from ckptcheck.targets.interpreter import stored
from ckptcheck.targets.named_class import import_folders, model_tables
from ckptcheck.targets.request import Request
from ckptcheck.targets.training_config import config_of


class ModelBuilder(NamedTuple):
    # As the user named it.
    target: str
    # The file of `probe` that builds it, and what that is asked.
    builder: str
    question: dict[str, Any]
    # Where its tokenizer may be.
    folder: Source | None = None

    @property
    def is_transformers(self) -> bool:
        return self.builder == "transformers_model"


class ModelInput(NamedTuple):
    """With neither tensors nor text, random values are made from a transformers config."""

    tensors: Mapping[str, Tensor] | None = None
    text: str | None = None
    tokenizer: str | None = None


def builder_of(checkpoint: Checkpoint, side: str, options: SameOptions) -> ModelBuilder:
    """`side` is old or new."""
    target: str | None = getattr(options, f"{side}_model")
    arguments: Mapping[str, Any] = getattr(options, f"{side}_arguments")
    if target is None:
        if not isinstance(checkpoint.settings.get("model_type"), str):
            raise CannotCheck(
                f"{checkpoint.path} has no transformers config to build its model from; "
                f"name the model with --{side}-model, as in model.py:Net"
            )
        return _from_config(checkpoint.path, checkpoint.settings, checkpoint.folder, arguments, options)
    question = {**stored(checkpoint), "flags": options.flags, "saved_settings": checkpoint.settings}
    building = DiffOptions(python=options.python, arguments=arguments, flags=options.flags)
    if python_code.is_code(target):
        question |= python_code.question(target, checkpoint, building)
        return ModelBuilder(target, "python_model", question)
    source = locate(target)
    file = source.child("config.json") if source.is_dir() else source
    config = read_json(file) if file.name.endswith(".json") and file.is_file() else None
    if isinstance(config, dict) and isinstance(config.get("model_type"), str):
        return _from_config(target, config, file.parent, arguments, options)
    if source.is_dir() and options.flags:
        return ModelBuilder(target, "fairseq_model", {**question, "data": path_word(source)})
    request = Request(source, checkpoint, building)
    values = config_of(request).values if request.document else {}
    if tables := model_tables(values):
        question |= {"path": target, "config": values, "folders": import_folders(target)}
        question |= {"style": tables.style, "nodes": tables.places, "is_sure": tables.is_sure}
        return ModelBuilder(target, "config_model", question)
    raise CannotCheck(
        f"--{side}-model {target} builds no model that can be run; give FILE.py:NAME, a config that "
        "names its class, a transformers config, or a data-bin with fairseq's flags after --"
    )


def _from_config(
    target: str, config: Mapping[str, Any], folder: Source, arguments: Mapping[str, Any], options: SameOptions
) -> ModelBuilder:
    if config.get("quantization_config"):
        raise CannotCheck(f"{target} is quantized, and --outputs does not run its quantizer")
    question = {"config": config, "class": options.model_class, "arguments": arguments}
    return ModelBuilder(target, "transformers_model", question, folder)


def input_of(path: str | None, builders: Sequence[ModelBuilder]) -> ModelInput:
    if path is None:
        if not any(builder.is_transformers for builder in builders):
            raise CannotCheck(
                f"nothing says what {builders[0].target} takes; "
                "save an example with numpy.savez or torch.save, and pass it as --input"
            )
        return ModelInput()
    source = locate(path)
    if source.is_file() and reader_for(source) and (tensors := read_file(source).tensors):
        return ModelInput(tensors)
    if not (source.is_file() and head_text(source) and (text := read_text(source).strip())):
        raise CannotCheck(f"--input {path} holds neither tensors (.npz, .pt or .safetensors) nor text")
    for folder in (builder.folder for builder in builders):
        if folder and folder.is_local and tokenizer.in_folder(folder):
            return ModelInput(text=text, tokenizer=os.path.abspath(folder.path))
    raise CannotCheck(
        f"--input {path} is text, and neither model has a tokenizer beside it; give the ids as tensors"
    )
