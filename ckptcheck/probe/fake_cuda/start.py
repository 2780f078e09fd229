"""Called as each interpreter of the dry run starts. Whatever needs torch waits for its import."""

from __future__ import annotations

import importlib.machinery
import importlib.util
import os
import sys
from typing import Any

from . import faults, lookups, outside, renames
from .patching import after_import
from .session import emit, emit_once, give_up, plan


def start(own_folder: str) -> None:
    if plan:
        emit("python")
        _hide_real_gpus()
        if plan["mirror"]:
            from . import redirect

            redirect.install(plan["mirror"])
        else:
            renames.install()
        faults.install()
        lookups.install()
        outside.install()
        after_import("torch", _pretend)
    _run_hidden_sitecustomize(own_folder)


def _hide_real_gpus() -> None:
    """Only from the driver. Scripts count the entries of this variable, or read it as a number."""
    name = "CUDA_VISIBLE_DEVICES"
    if os.environ.get(name) == "":
        os.environ[name] = "0"
    os.putenv(name, "")


def _run_hidden_sitecustomize(own_folder: str) -> None:
    folders = [folder for folder in sys.path if os.path.abspath(folder) != own_folder]
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize", folders)
    if spec is not None and spec.loader is not None:
        sys.modules["sitecustomize"] = module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)


def _pretend(torch: Any) -> None:
    emit("torch", version=str(torch.__version__))
    if not hasattr(getattr(torch, "overrides", None), "TorchFunctionMode"):
        give_up(f"a dry run needs torch 1.12 or newer, and the command has {torch.__version__}")
    try:
        from . import epochs, ids, machine, mode, parallel, precision, restores, trainers, training

        for part in (machine, precision, parallel, training, epochs, trainers, restores, mode):
            part.install()
        ids.watch(lambda bad: faults.record("ids", **bad._asdict()), lambda: emit_once("lookup"))
    except Exception as error:
        give_up(f"a dry run cannot follow torch {torch.__version__}: {type(error).__name__}: {error}")
