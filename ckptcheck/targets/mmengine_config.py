"""An MMEngine config, whose model is built by its project's registry."""

from __future__ import annotations

import re
from dataclasses import replace

from ckptcheck.config.options import Options
from ckptcheck.files.text import head_text
from ckptcheck.records.errors import CannotCheck
from ckptcheck.records.model import Loader, Model
from ckptcheck.records.source import Source
from ckptcheck.targets.built import built_target
from ckptcheck.targets.interpreter import Unavailable, ask_for_model
from ckptcheck.targets.named_class import not_built
from ckptcheck.targets.request import Request

MAX_HEAD_BYTES = 1 << 18

_MARK = re.compile(r"^(_base_ *=|model *= *(dict\(|\{)|with read_base\(\))", re.M)


def is_mmengine_config(source: Source) -> bool:
    is_python = source.name.endswith(".py") and source.is_local and source.is_file()
    return is_python and _MARK.search(head_text(source, MAX_HEAD_BYTES) or "") is not None


def completed(literal: Model, request: Request) -> Model:
    """`literal` has the settings that can be read without running the file."""
    path, options = request.source.path, request.options
    if not options.build:
        return replace(literal, unknown_tensors=not_built(path, request))
    overrides = [option for option in Options.of(_without_flag(options.flags)).arguments if option.override]
    question = {
        "path": path,
        "options": [(option.flag, option.text) for option in overrides],
        "arguments": {**options.arguments, **{".".join(keys): value for keys, value in options.put_back}},
        "resume": options.resume,
    }
    what = f"the model of {path}"
    try:
        answer = ask_for_model("mmengine_model", question, what, request.checkpoint, options, "mmengine")
    except Unavailable as obstacle:
        raise CannotCheck(f"{what} could not be built: {obstacle}") from None
    base = Model(path, built_with=literal.built_with, has_run_settings=True)
    base = replace(base, saved_settings=literal.saved_settings, saved_configs=literal.saved_configs)
    model = built_target(base, answer, request.checkpoint)
    return replace(model, loader=Loader("MMEngine", stops_on_missing=False, stops_on_unexpected=False))


def _without_flag(words: tuple[str, ...]) -> list[str]:
    return [word for word in words if word != "--cfg-options"]
