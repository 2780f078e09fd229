"""Turn the target that a user names into a model."""

from __future__ import annotations

from dataclasses import replace
from importlib import import_module

from ckptcheck.files.locate import locate
from ckptcheck.frameworks import conventions_of, frameworks
from ckptcheck.records.checkpoint import Checkpoint
from ckptcheck.records.errors import CannotCheck
from ckptcheck.records.findings import Skipped
from ckptcheck.records.model import Model
from ckptcheck.records.options import COMMAND_TARGET, DiffOptions
from ckptcheck.records.source import Source
from ckptcheck.targets import LOADERS
from ckptcheck.targets.request import Request

_BUILD_OPTIONS = {"model_class": "--class", "arguments": "--arg", "flags": "the flags after --"}


def load_target(text: str, checkpoint: Checkpoint | None, options: DiffOptions) -> Model:
    """`checkpoint` is what will be loaded into it, for loaders whose repairs depend on that."""
    if text == COMMAND_TARGET and options.names_command:
        from ckptcheck.targets import command

        return command.load(command.TrainingCommand(options.flags), checkpoint, options)
    if text == COMMAND_TARGET:
        raise CannotCheck("give a TARGET, or the training command as in --build -- python train.py")
    is_code = _is_code(text)
    conventions = conventions_of(checkpoint) if checkpoint else None
    model = _built_if_asked(
        Request(Source(text) if is_code else locate(text), checkpoint, options, is_code, conventions)
    )
    if options.resume and options.flags and "flags" not in model.built_with:
        from ckptcheck.config.flags import training_flags

        run, others = training_flags(options.flags)
        model, options = replace(model, run=run), replace(options, flags=others)
    unheeded = [
        Skipped(spelled, f"not used for a target such as {model.path}", "option")
        for name, spelled in _BUILD_OPTIONS.items()
        if getattr(options, name) and name not in model.built_with
    ]
    return replace(model, remarks=(*model.remarks, *unheeded))


def _built_if_asked(request: Request) -> Model:
    if request.source.name.endswith(".py") and request.source.is_file():
        from ckptcheck.targets import mmengine_config

        if mmengine_config.is_mmengine_config(request.source):
            return mmengine_config.completed(_first_to_load(request), request)
    model = _first_to_load(request)
    # Only a training config takes both, and is left with tensors unknown.
    if {"arguments", "flags"} <= set(model.built_with) and not model.knows_every_tensor:
        from ckptcheck.targets import named_class

        return named_class.completed(model, request)
    return model


def _first_to_load(request: Request) -> Model:
    if not request.is_code and request.source.name.endswith(".py") and request.source.is_file():
        from ckptcheck.targets.training_config import load_python

        if config := load_python(request):
            return config
        raise CannotCheck(
            f"name the class or function that builds the model, as {request.source}:NAME, "
            f"or give the command, as in --build -- python {request.source}"
        )
    for framework in frameworks():
        if model := framework.model(request):
            return model
    for name in ("python_code",) if request.is_code else LOADERS:
        plain: Model | None = import_module(f"ckptcheck.targets.{name}").load(request)
        if plain:
            return plain
    kinds = "a checkpoint, a vocabulary, a model spec, a config or a folder of them"
    raise CannotCheck(f"{request.source} is not a target that ckptcheck reads: {kinds}")


def _is_code(text: str) -> bool:
    # Most targets are files, and need not wait for the import of what builds a model.
    if ":" not in text:
        return False
    from ckptcheck.targets.python_code import is_code

    return is_code(text)
