"""Run a command once in the sandbox, with a fake GPU."""

from __future__ import annotations

import json
import os
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ckptcheck.dryrun import events, nvidia_smi
from ckptcheck.probe.fake_cuda.session import VARIABLE
from ckptcheck.records.errors import CannotCheck
from ckptcheck.records.scripts import DryRun
from ckptcheck.sandbox.launch import ContainedRun, NotStarted, run_contained
from ckptcheck.sandbox.scratch import real_paths, scratch_folder, written

_CPU_ONLY = {"CUDA_VISIBLE_DEVICES": "", "TORCH_COMPILE_DISABLE": "1", "USE_HUB_KERNELS": "NO"}


class RunLimits(NamedTuple):
    steps: int
    seconds: float
    # Where a training loader is cut, in steps, and any other that feeds a model, in batches. 0 is never.
    epoch_steps: int
    evaluation_batches: int


def execute(command: Sequence[str], limits: RunLimits) -> DryRun:
    if os.name != "posix":
        raise CannotCheck("a dry run needs Linux or macOS; on Windows, use WSL")
    with scratch_folder() as scratch:
        log, trained = scratch / "events", scratch / "trained"
        log.touch()
        plan = {
            **limits._asdict(),
            # A slow model must still get to its first validation.
            "epoch_seconds": limits.seconds / 4,
            "log": str(log),
            "trained": str(trained),
        }
        variables = {**_CPU_ONLY, "PYTHONUNBUFFERED": "1", VARIABLE: json.dumps(plan)}
        variables["PATH"] = os.pathsep.join([_with_nvidia_smi(scratch), os.environ.get("PATH", os.defpath)])
        try:
            run = run_contained(
                command,
                scratch,
                limits.seconds,
                variables,
                relay=True,
                hook="fake_cuda.start",
                background_until=trained,
            )
        except NotStarted as reason:
            raise CannotCheck(f"{command[0]} could not be started: {reason}") from None
        return _trace(run, log, scratch)


def _with_nvidia_smi(scratch: Path) -> str:
    """A folder for the PATH. Loggers call that program whenever torch says that there is a GPU."""
    program = scratch / "gpu" / "nvidia-smi"
    program.parent.mkdir()
    start = shlex.join([sys.executable, "-I", "-S", nvidia_smi.__file__])
    program.write_bytes(os.fsencode(f'#!/bin/sh\nexec {start} "$@"\n'))
    program.chmod(0o755)
    return str(program.parent)


def _trace(run: ContainedRun, log: Path, scratch: Path) -> DryRun:
    trace = DryRun(run.containment)
    with open(log, encoding="utf-8") as lines:
        events.read((real_paths(line, scratch) for line in lines), trace)
    if trace.stopped is None and run.status is None:
        trace.stopped = "time" if run.timed_out else "signal"
    trace.status = None if trace.stopped else run.status
    trace.written = set(map(events.shown, written(scratch)))
    trace.last_output = tuple(line.rstrip() for line in run.output.splitlines() if line.strip())
    return trace
