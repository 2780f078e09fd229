"""Called as each interpreter in the sandbox starts."""

from __future__ import annotations

import importlib.machinery
import importlib.util
import json
import os
import sys
from typing import Any

from . import outside, renames

VARIABLE = "CKPTCHECK_SANDBOX"

# The supervisor's `pid`, the root of the `mirror` if there is one, and a `hook` to start.
sandbox: dict[str, Any] = json.loads(os.environ.get(VARIABLE, "{}"))
_is_installed = False


def start(own_folder: str) -> None:
    """The work of the sandbox's `sitecustomize`, which is in `own_folder`."""
    # In nested sandboxes, the one that ours hides is ours too.
    if not _is_installed:
        install()
        _run_hidden_sitecustomize(own_folder)


def install() -> None:
    global _is_installed
    was_installed, _is_installed = _is_installed, True
    if was_installed or not sandbox:
        return
    if sandbox["mirror"]:
        from . import redirect

        redirect.install(sandbox["mirror"])
    else:
        renames.install()
    outside.install()
    if sandbox["hook"]:
        importlib.import_module(f"..{sandbox['hook']}", __package__).start()


def _run_hidden_sitecustomize(own_folder: str) -> None:
    folders = [folder for folder in sys.path if os.path.abspath(folder) != own_folder]
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize", folders)
    if spec is not None and spec.loader is not None:
        sys.modules["sitecustomize"] = module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
