"""Called as each interpreter of the dry run starts. Whatever needs torch waits for its import."""

from __future__ import annotations

import os
from typing import Any

from ..contained import outside
from ..patching import after_import
from . import faults, lookups
from .session import emit, emit_once, give_up, plan, stop


def start() -> None:
    if plan:
        emit("python")
        _hide_real_gpus()
        faults.install()
        lookups.install()
        outside.at_upload(lambda: stop("upload"))
        after_import("torch", _install_fake_cuda)


def _hide_real_gpus() -> None:
    """Only from the driver. Scripts count the entries of this variable, or read it as a number."""
    name = "CUDA_VISIBLE_DEVICES"
    if os.environ.get(name) == "":
        os.environ[name] = "0"
    os.putenv(name, "")


def _install_fake_cuda(torch: Any) -> None:
    emit("torch", version=str(torch.__version__))
    if not hasattr(getattr(torch, "overrides", None), "TorchFunctionMode"):
        give_up(f"a dry run needs torch 1.12 or newer, and the command has {torch.__version__}")
    try:
        from . import (
            batches,
            epochs,
            ids,
            machine,
            mode,
            optimizers,
            parallel,
            precision,
            randomness,
            restores,
            trainers,
            training,
        )

        hardware = (machine, randomness, precision, optimizers, parallel)
        for part in (*hardware, training, batches, epochs, trainers, restores, mode):
            part.install()
        ids.watch(lambda bad: faults.record("ids", **bad._asdict()), lambda: emit_once("lookup"))
    except Exception as error:
        give_up(f"a dry run cannot follow torch {torch.__version__}: {type(error).__name__}: {error}")
