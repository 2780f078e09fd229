"""The command's environment: the pretence on Python's path, and nothing else of ckptcheck."""

from __future__ import annotations

import os
import shlex
import shutil
from pathlib import Path

from ckptcheck.probe import fake_cuda as pretend

PACKAGE = "_ckptcheck_pretend"
# Scripts often set PYTHONPATH afresh before they call one of these, so a stand-in puts ours back.
LAUNCHERS = ("python", "python3", "torchrun", "accelerate", "fairseq-train", "fairseq-hydra-train")

_TRACKERS_OFF = {
    "WANDB_MODE": "disabled",
    "COMET_MODE": "offline",
    "COMET_START_ONLINE": "0",
    "NEPTUNE_MODE": "debug",
    "CLEARML_OFFLINE_MODE": "1",
    "SWANLAB_MODE": "disabled",
    "HF_HUB_DISABLE_TELEMETRY": "1",
}
_CPU_ONLY = {"CUDA_VISIBLE_DEVICES": "", "TORCH_COMPILE_DISABLE": "1", "USE_HUB_KERNELS": "NO"}


def prepare(scratch: Path) -> dict[str, str]:
    site, launchers, temporary = scratch / "site", scratch / "bin", scratch / "tmp"
    shutil.copytree(Path(pretend.__file__).parent, site / PACKAGE)
    (site / "sitecustomize.py").write_text(f"from {PACKAGE}.start import start\n\nstart({str(site)!r})\n")
    temporary.mkdir()
    _write_launchers(launchers, site)
    return {
        **os.environ,
        **_TRACKERS_OFF,
        **_CPU_ONLY,
        "MLFLOW_TRACKING_URI": f"sqlite:///{temporary}/mlflow.db",
        "TMPDIR": str(temporary),
        "PYTHONUNBUFFERED": "1",
        "PYTHONPATH": os.pathsep.join(filter(None, [str(site), os.environ.get("PYTHONPATH")])),
        "PATH": os.pathsep.join([str(launchers), os.environ.get("PATH", os.defpath)]),
        "BASH_ENV": str(launchers / "bash_env"),
    }


def _write_launchers(folder: Path, site: Path) -> None:
    """A program for each, and for bash a trap, which outlasts `conda activate`."""
    folder.mkdir()
    ours = shlex.quote(str(site))
    prepend = f"export PYTHONPATH={ours}${{PYTHONPATH:+:$PYTHONPATH}}"
    restore = f"case ${{PYTHONPATH-}} in {ours}*) ;; *) {prepend};; esac"
    for name in LAUNCHERS:
        if program := shutil.which(name):
            target = shlex.quote(os.path.abspath(program))
            (folder / name).write_text(f'#!/bin/sh\n{restore}\nexec {target} "$@"\n')
            (folder / name).chmod(0o755)
    users = os.environ.get("BASH_ENV")
    lines = [f". {shlex.quote(users)}"] if users else []
    lines.append(f"trap {shlex.quote(f'{{ {restore}; }} 2>/dev/null')} DEBUG")
    (folder / "bash_env").write_text("\n".join(lines) + "\n")
