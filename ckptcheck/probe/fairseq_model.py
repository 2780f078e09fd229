"""Build a model from `fairseq-train`'s flags, as that command does."""

from __future__ import annotations

import argparse
import io
import sys
from contextlib import redirect_stderr
from typing import Any

from fairseq import options, tasks

from . import weightless
from .describe import Refused, Unsupported, plain_settings
from .trace_load import trace_load


def answer(question: dict[str, Any]) -> dict[str, Any]:
    try:
        from fairseq.dataclass.utils import convert_namespace_to_omegaconf
        from omegaconf import OmegaConf
    except ImportError:
        raise Unsupported("this fairseq is too old; 0.12 is needed") from None
    sys.dont_write_bytecode = True
    # fairseq looks for --user-dir in the process's own arguments.
    sys.argv = ["fairseq-train", question["data"], *question["flags"]]
    with weightless.without_devices():
        arguments = _parse(sys.argv[1:])
        config = convert_namespace_to_omegaconf(arguments)
        task = tasks.setup_task(config.task)
        model = weightless.build(lambda: task.build_model(config.model))
        if getattr(arguments, "fp16", False):
            model.half()
        result = trace_load(model, question, model_cfg=config.model)
    # A head that fairseq "supplies" keeps its random start.
    learned = set(result["parameters"])
    result["optional"] = [name for name in result.get("optional", ()) if name not in learned]
    is_flat = isinstance(config.model, argparse.Namespace)
    own = vars(config.model) if is_flat else OmegaConf.to_container(config.model)
    settings = {name: value for name, value in {**vars(arguments), **own}.items() if name != "_name"}
    return {**result, "settings": plain_settings(settings)}


def _parse(words: list[str]) -> Any:
    complaints = io.StringIO()
    try:
        with redirect_stderr(complaints):
            return options.parse_args_and_arch(options.get_training_parser(), words)
    except SystemExit:
        reason = complaints.getvalue().rpartition("error: ")[2].partition(" (choose from")[0]
        raise Refused(reason.strip() or "the flags name no training run") from None
