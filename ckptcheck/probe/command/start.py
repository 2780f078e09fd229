"""Called as each interpreter of the command starts. Whatever needs torch waits for its import."""

from __future__ import annotations

import os
import signal
from typing import Any

from .. import failures, named_files
from ..causes import origins
from ..patching import after_import
from . import arguments
from .asked import question, reply, stop


def start() -> None:
    if question:
        _be_the_only_rank()
        # Only the driver is told: scripts count the entries of this variable.
        os.environ.setdefault("CUDA_VISIBLE_DEVICES", "0")
        os.putenv("CUDA_VISIBLE_DEVICES", "")
        arguments.install()
        origins.install()
        failures.install()
        after_import("torch", _install)


def _be_the_only_rank() -> None:
    """Each rank of a data-parallel run builds the same model."""
    if "TORCHELASTIC_RUN_ID" in os.environ:
        while os.environ.get("LOCAL_RANK", "0") != "0":
            signal.pause()
        os.environ.update(WORLD_SIZE="1", LOCAL_WORLD_SIZE="1")


def _install(torch: Any) -> None:
    try:
        from . import devices, files, models, progress, restores, trainers

        for part in (devices, models, files, restores, progress, trainers):
            part.install()
        named_files.install()
    except Exception as error:
        why = f"torch {torch.__version__} cannot be followed ({type(error).__name__}: {error})"
        reply({"fit": 0, "error": f"{why}; 1.12 or newer is needed"})
        stop()
