"""Run a command once under the pretence, in the best containment that the machine has."""

from __future__ import annotations

import codecs
import json
import os
import select
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, NamedTuple

from ckptcheck.dryrun import environment, events
from ckptcheck.probe.fake_cuda.session import VARIABLE
from ckptcheck.records.errors import CannotCheck
from ckptcheck.records.run import Containment, Trace
from ckptcheck.sandbox.scratch import scratch_folder, written

METHODS: tuple[Containment, ...] = ("overlay", "landlock", "partial")
KEPT_OUTPUT_BYTES = 8192
POLL_SECONDS = 0.1

_SUPERVISOR = (
    "import sys; sys.path.append(sys.argv.pop()); from ckptcheck.sandbox.supervisor import main; main()"
)


class Limits(NamedTuple):
    steps: int
    seconds: float
    # Where a training loader is cut, in steps, and any other that feeds a model, in batches. 0 is never.
    epoch_steps: int
    evaluation_batches: int


def execute(command: Sequence[str], limits: Limits) -> Trace:
    if os.name != "posix":
        raise CannotCheck("a dry run needs Linux or macOS; on Windows, use WSL")
    outcome: dict[str, Any] = {}
    for method in METHODS:
        with scratch_folder() as scratch:
            _write_orders(scratch, method, command, limits)
            output, timed_out = _run_supervisor(scratch, limits.seconds)
            outcome = _outcome(scratch, output)
            if "unstarted" in outcome:
                raise CannotCheck(f"{command[0]} could not be started: {outcome['unstarted'].lower()}")
            if "uncontained" not in outcome:
                trace = _trace(scratch, method, output)
                if trace.stopped is None and outcome["status"] is None:
                    trace.stopped = "time" if timed_out else "signal"
                trace.status = None if trace.stopped else outcome["status"]
                return trace
    raise CannotCheck(f"the scratch folder could not be set up: {outcome['uncontained']}")


def _write_orders(scratch: Path, method: Containment, command: Sequence[str], limits: Limits) -> None:
    words = [os.path.expanduser("~"), *(word.rpartition("=")[2] for word in command)]
    orders = {
        "method": method,
        "command": list(command),
        "named": [os.path.realpath(word) for word in words],
        "environment": environment.prepare(scratch),
        "variable": VARIABLE,
        "plan": {
            **limits._asdict(),
            # A slow model must still get to its first validation.
            "epoch_seconds": limits.seconds / 4,
            "log": str(scratch / "events"),
            "mirror": None if method == "overlay" else str(scratch / "files"),
        },
    }
    (scratch / "orders.json").write_text(json.dumps(orders))


def _run_supervisor(scratch: Path, seconds: float) -> tuple[bytes, bool]:
    """Returns the end of the command's output, and whether time ran out."""
    home = Path(__file__).parents[2]
    words = [sys.executable, "-I", "-S", "-c", _SUPERVISOR, str(scratch), str(home)]
    pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    deadline = time.monotonic() + seconds
    with subprocess.Popen(words, start_new_session=True, **pipes) as supervisor:
        assert supervisor.stdin is not None and supervisor.stdout is not None
        try:
            output = _relay(supervisor.stdout, supervisor, deadline)
        finally:
            supervisor.stdin.close()
            supervisor.wait()
    return output, time.monotonic() >= deadline


def _relay(stream: IO[bytes], supervisor: subprocess.Popen[bytes], deadline: float) -> bytes:
    """Pass the command's output to stderr, so that stdout holds only the report."""
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    kept = b""
    while time.monotonic() < deadline:
        if not select.select([stream], [], [], POLL_SECONDS)[0]:
            if supervisor.poll() is None:
                continue
            break
        chunk = os.read(stream.fileno(), 2**16)
        if not chunk:
            break
        kept = (kept + chunk)[-KEPT_OUTPUT_BYTES:]
        with suppress(OSError):
            print(decoder.decode(chunk), end="", file=sys.stderr, flush=True)
    if kept and not kept.endswith(b"\n"):
        with suppress(OSError):
            print(file=sys.stderr)
    return kept


def _outcome(scratch: Path, output: bytes) -> dict[str, Any]:
    try:
        outcome: dict[str, Any] = json.loads((scratch / "outcome.json").read_text())
    except (OSError, ValueError):
        last = output.decode(errors="replace").strip().rpartition("\n")[2]
        raise CannotCheck(f"the process that watches the dry run was ended from outside: {last}") from None
    return outcome


def _trace(scratch: Path, method: Containment, output: bytes) -> Trace:
    trace, mirror = Trace(method), str(scratch / "files")
    with open(scratch / "events", encoding="utf-8") as log:
        events.read((line.replace(json.dumps(mirror)[1:-1], "") for line in log), trace)
    trace.written = set(map(events.shown, written(scratch)))
    lines = output.decode(errors="replace").replace(mirror, "").splitlines()
    trace.last_output = tuple(line.rstrip() for line in lines if line.strip())
    return trace
