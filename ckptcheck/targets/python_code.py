"""A class or function that builds the model: `file.py:Name` or `package.module:Name`."""

from __future__ import annotations

import os
import re
from dataclasses import replace
from typing import Any

from ckptcheck.files.locate import existing
from ckptcheck.files.text import DOCUMENT_SUFFIXES
from ckptcheck.probe.config_objects import CONFIG_ARGUMENT
from ckptcheck.records.checkpoint import Checkpoint
from ckptcheck.records.errors import CannotCheck, needs_package
from ckptcheck.records.model import Model
from ckptcheck.records.options import DiffOptions
from ckptcheck.targets.built import built_target, trained_apart
from ckptcheck.targets.interpreter import Unavailable, ask_for_model, require
from ckptcheck.targets.request import Request

_CODE = re.compile(r"(?!\w+://).+:[^\W\d][\w.]*")


def is_code(text: str) -> bool:
    """A file that has such a name is still a file."""
    return _CODE.fullmatch(text) is not None and not os.path.exists(text)


def question(text: str, checkpoint: Checkpoint | None, options: DiffOptions) -> dict[str, Any]:
    """What `probe/python_model.py` is asked."""
    return {
        **_place(text),
        "arguments": {key: repr(value) for key, value in options.arguments.items()},
        "flags": options.flags,
        "documents": _documents(options),
        "saved_settings": checkpoint.settings if checkpoint else None,
    }


def _place(text: str) -> dict[str, Any]:
    where, _, name = text.rpartition(":")
    is_file = where.endswith(".py") or os.path.isfile(where) or not re.fullmatch(r"[\w.]+", where)
    if is_file:
        existing(where)
    return {"module": where, "name": name, "is_file": is_file}


def load(request: Request) -> Model | None:
    text, options, checkpoint = request.source.path, request.options, request.checkpoint
    # A file that is not there is the first thing to say.
    _place(text)
    if not options.may_start_framework:
        raise CannotCheck(f"{text} is code, which is not run here; freeze it with ckptcheck spec")
    try:
        require("torch", options)
    except Unavailable:
        missing = needs_package(f"building {text}", "torch", "torch")
        raise CannotCheck(f"{missing} (or name an interpreter that has it with --python)") from None
    asked = question(text, checkpoint, options)
    try:
        answer = ask_for_model("python_model", asked, text, checkpoint, options)
    except Unavailable as obstacle:
        raise CannotCheck(f"{text} could not be built: {obstacle}") from None
    target = built_target(Model(text, built_with=("arguments", "flags")), answer, checkpoint)
    return replace(target, remarks=(*target.remarks, *trained_apart(answer, checkpoint, text)))


def _documents(options: DiffOptions) -> dict[str, Any]:
    """The settings in each config file that an argument names, where the constructor takes a config."""
    documents = {}
    for name, value in options.arguments.items():
        if (
            isinstance(value, str)
            and value.lower().endswith(DOCUMENT_SUFFIXES)
            and CONFIG_ARGUMENT.fullmatch(name)
        ):
            from ckptcheck.targets.training_config import config_of

            request = Request(existing(value), None, DiffOptions(python=options.python))
            if request.document is not None:
                documents[name] = config_of(request).values
    return documents
