"""Run a command in the best containment that the machine has."""

from __future__ import annotations

import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from ckptcheck.records.errors import CannotCheck
from ckptcheck.records.run import Containment
from ckptcheck.sandbox import environment, landlock
from ckptcheck.sandbox.output import OutputReader
from ckptcheck.sandbox.scratch import discard_writes, mirror_root, real_paths

_METHODS_BY_PLATFORM: dict[str, tuple[Containment, ...]] = {
    "linux": ("overlay", "landlock", "landlock-only", "partial"),
    "win32": ("none",),
}
METHODS = _METHODS_BY_PLATFORM.get(sys.platform, ("partial",))

_WARNINGS = {
    "landlock-only": "here your code's writes are contained, but a program that it starts can still change "
    "the mode, owner and times of your files",
    "partial": "this machine has neither overlay mounts nor Landlock: your code's writes from Python are "
    "contained, but those of C libraries and other programs can reach your files",
    "none": "nothing can be contained on this system: whatever your code writes will reach your files",
}
_SUPERVISOR = (
    "import sys; sys.path.append(sys.argv.pop()); from ckptcheck.sandbox.supervisor import main; main()"
)


class NotStarted(Exception):
    """The command's program could not be started. The message is the system's reason."""


class ContainedRun(NamedTuple):
    containment: Containment
    # Negative for a signal; None where the command was stopped.
    status: int | None
    timed_out: bool
    # The end of stdout and stderr together.
    output: str


def run_contained(
    command: Sequence[str],
    scratch: Path,
    seconds: float,
    variables: Mapping[str, str] | None = None,
    *,
    relay: bool = False,
    hook: str | None = None,
    background_until: Path | None = None,
    copy_ahead: bool = True,
) -> ContainedRun:
    """Nothing that the command starts outlives this call. Only its writes to `scratch` are real.

    `scratch` comes from `scratch_folder()`, and `written(scratch)` then lists the writes that were diverted.
    `variables` are added to the environment, and `relay` passes the output to stderr.
    `hook` names a module of `probe`, whose `start()` is called in each Python that the command starts.
    With `background_until`, what a successful command leaves running goes on until that file exists.
    Without `copy_ahead`, Landlock starts sooner, and refuses more of the writes that are not Python's.
    """
    words = [os.path.expanduser("~"), *(word.rpartition("=")[2] for word in command)]
    orders = {
        "command": list(command),
        "named": [os.path.realpath(word) for word in words],
        "environment": environment.prepare(scratch, variables or {}),
        "hook": hook,
        "background_until": background_until and str(background_until),
        "copy_ahead": copy_ahead,
    }
    obstacle = ""
    for method in METHODS:
        if method == "none":
            _warn(method)
            return run_uncontained(command, seconds, {**environment.NO_TRACES, **(variables or {})})
        discard_writes(scratch)
        run = _run_supervised(method, scratch, orders, seconds, relay)
        if isinstance(run, ContainedRun):
            return run
        obstacle = run
    raise CannotCheck(f"the scratch folder could not be set up: {obstacle}")


def run_uncontained(command: Sequence[str], seconds: float, variables: Mapping[str, str]) -> ContainedRun:
    """For a command that runs none of the user's code, and so need not pay for containment."""
    deadline = time.monotonic() + seconds
    process, reader = _start(command, {**os.environ, **variables}, subprocess.DEVNULL, relay=False)
    status = _wait(process, deadline, lambda: _kill(process))
    return ContainedRun("none", status, status is None, reader.tail(deadline))


def _run_supervised(
    method: Containment, scratch: Path, orders: dict[str, Any], seconds: float, relay: bool
) -> ContainedRun | str:
    """The run, or else why this method cannot be had."""
    mirror = None if method == "overlay" else str(mirror_root(scratch))
    (scratch / "orders.json").write_text(json.dumps({**orders, "method": method, "mirror": mirror}))
    (scratch / "outcome.json").write_text("")
    words = [sys.executable, "-I", "-S", "-c", _SUPERVISOR, str(scratch), str(Path(__file__).parents[2])]
    if method != "landlock-only" or landlock.is_available():
        _warn(method)
    deadline = time.monotonic() + seconds
    supervisor, reader = _start(words, os.environ, subprocess.PIPE, relay)
    assert supervisor.stdin is not None
    timed_out = _wait(supervisor, deadline, supervisor.stdin.close) is None
    output = real_paths(reader.tail(deadline), scratch)
    try:
        outcome = json.loads((scratch / "outcome.json").read_text())
    except (OSError, ValueError):
        last = output.strip().rpartition("\n")[2]
        raise CannotCheck(f"the process that watches the command was ended from outside: {last}") from None
    if "unstarted" in outcome:
        raise NotStarted(outcome["unstarted"].lower())
    if "uncontained" in outcome:
        return str(outcome["uncontained"])
    return ContainedRun(method, outcome["status"], timed_out and outcome["status"] is None, output)


def _warn(method: Containment) -> None:
    if method in _WARNINGS:
        with suppress(OSError):
            print(f"ckptcheck: {_WARNINGS[method]}", file=sys.stderr, flush=True)


def _start(
    command: Sequence[str], variables: Mapping[str, str], stdin: int, relay: bool
) -> tuple[subprocess.Popen[bytes], OutputReader]:
    reading, writing = os.pipe()
    reader = OutputReader(reading, relay)
    reader.start()
    try:
        process = subprocess.Popen(
            command, env=variables, stdin=stdin, stdout=writing, stderr=writing, start_new_session=True
        )
    except OSError as error:
        raise NotStarted(str(error.strerror).lower()) from None
    finally:
        os.close(writing)
    return process, reader


def _wait(process: subprocess.Popen[bytes], deadline: float, end: Callable[[], None]) -> int | None:
    try:
        return process.wait(deadline - time.monotonic())
    except subprocess.TimeoutExpired:
        return None
    finally:
        end()
        process.wait()


def _kill(process: subprocess.Popen[bytes]) -> None:
    with suppress(OSError):
        if sys.platform == "win32":
            process.kill()
        else:
            os.killpg(process.pid, signal.SIGKILL)
