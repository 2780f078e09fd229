"""A contained command's environment: `probe` in each Python, and nothing else of ckptcheck."""

from __future__ import annotations

import os
import shlex
import shutil
from collections.abc import Mapping
from pathlib import Path

from ckptcheck.probe.start import HERE, PACKAGE

# Scripts often set PYTHONPATH afresh before they call one of these, so a stand-in puts ours back.
LAUNCHERS = ("python", "python3", "torchrun", "accelerate", "fairseq-train", "fairseq-hydra-train")

NO_TRACES = {
    "PYTHONDONTWRITEBYTECODE": "1",
    "WANDB_MODE": "disabled",
    "COMET_MODE": "offline",
    "COMET_START_ONLINE": "0",
    "NEPTUNE_MODE": "debug",
    "CLEARML_OFFLINE_MODE": "1",
    "SWANLAB_MODE": "disabled",
    "HF_HUB_DISABLE_TELEMETRY": "1",
}
_SITECUSTOMIZE = f"""\
import sys, types
sys.modules.setdefault({PACKAGE!r}, types.ModuleType({PACKAGE!r})).__path__ = [{HERE!a}]
from {PACKAGE}.contained.start import start
"""


def prepare(scratch: Path, variables: Mapping[str, str]) -> dict[str, str]:
    site, launchers, temporary = scratch / "site", scratch / "bin", scratch / "tmp"
    for folder in (site, launchers, temporary):
        folder.mkdir(exist_ok=True)
    (site / "sitecustomize.py").write_text(f"{_SITECUSTOMIZE}start({str(site)!a})\n")
    _write_launchers(launchers, site)
    given = {**os.environ, **variables}
    return {
        **given,
        **NO_TRACES,
        "MLFLOW_TRACKING_URI": f"sqlite:///{temporary}/mlflow.db",
        "TMPDIR": str(temporary),
        "PYTHONPATH": os.pathsep.join(filter(None, [str(site), given.get("PYTHONPATH")])),
        "PATH": os.pathsep.join([str(launchers), given.get("PATH", os.defpath)]),
        "BASH_ENV": str(launchers / "bash_env"),
    }


def _write_launchers(folder: Path, site: Path) -> None:
    """A program for each, and for bash a trap, which outlasts `conda activate`."""
    ours = shlex.quote(str(site))
    prepend = f"export PYTHONPATH={ours}${{PYTHONPATH:+:$PYTHONPATH}}"
    restore = f"case ${{PYTHONPATH-}} in {ours}*) ;; *) {prepend};; esac"
    for name in LAUNCHERS:
        if program := shutil.which(name):
            target = shlex.quote(os.path.abspath(program))
            (folder / name).write_bytes(os.fsencode(f'#!/bin/sh\n{restore}\nexec {target} "$@"\n'))
            (folder / name).chmod(0o755)
    users = os.environ.get("BASH_ENV")
    lines = [f". {shlex.quote(users)}"] if users else []
    lines.append(f"trap {shlex.quote(f'{{ {restore}; }} 2>/dev/null')} DEBUG")
    (folder / "bash_env").write_bytes(os.fsencode("\n".join(lines) + "\n"))
