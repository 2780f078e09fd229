"""The process between ckptcheck and the command. It is contained, and outlives all that the command starts.

It ends the command when a script asks (SIGUSR1), or when its own stdin closes, as when ckptcheck is killed.
"""

from __future__ import annotations

import json
import os
import select
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from ckptcheck.probe.contained.start import VARIABLE
from ckptcheck.sandbox import attributes, landlock, linux, overlay, shadow

POLL_SECONDS = 0.02
KILL_SECONDS = 10


def main() -> None:
    scratch = Path(sys.argv[1])
    orders = json.loads((scratch / "orders.json").read_text())
    try:
        _contain(scratch, orders)
    except OSError as error:
        outcome = {"uncontained": str(error)}
    else:
        outcome = _supervise(orders)
    (scratch / "outcome.json").write_text(json.dumps(outcome))


def _contain(scratch: Path, orders: dict[str, Any]) -> None:
    method = orders["method"]
    if method == "overlay":
        overlay.enter(scratch, [Path(path) for path in orders["named"]])
        return
    writable = [scratch, Path("/dev"), Path("/proc")]
    is_enforced = method != "partial"
    if is_enforced:
        landlock.allow_only(writable)
    # Where the kernel refuses nothing, the copies are all that protects the originals.
    shadow.enter(Path(orders["mirror"]), orders["copy_ahead"] or not is_enforced)
    orders["environment"]["PWD"] = os.getcwd()
    if method == "landlock":
        attributes.allow_only(writable)


def _supervise(orders: dict[str, Any]) -> dict[str, Any]:
    asked: list[int] = []
    for number in (signal.SIGUSR1, signal.SIGTERM):
        signal.signal(number, lambda received, _frame: asked.append(received))
    with suppress(OSError):
        linux.adopt_orphans()
    sandbox = json.dumps({"pid": os.getpid(), "mirror": orders["mirror"], "hook": orders["hook"]})
    try:
        command = subprocess.Popen(
            orders["command"],
            env={**orders["environment"], VARIABLE: sandbox},
            stdin=subprocess.DEVNULL,
            start_new_session=True,
        )
    except OSError as error:
        return {"unstarted": error.strerror}
    status = None
    while not asked and not select.select([sys.stdin], [], [], POLL_SECONDS)[0]:
        status = command.poll()
        if status is not None and (status or not _goes_on(orders["background_until"])):
            break
    else:
        status = None
    _end_all(command)
    return {"status": status}


def _goes_on(until: str | None) -> bool:
    """After `nohup python train.py &` the script has ended, and the run has not."""
    return until is not None and not os.path.exists(until) and bool(_descendants())


def _end_all(command: subprocess.Popen[bytes]) -> None:
    deadline = time.monotonic() + KILL_SECONDS
    # Without /proc, the process group is all that can be found.
    with suppress(OSError):
        os.killpg(command.pid, signal.SIGKILL)
    while (remaining := _descendants()) and time.monotonic() < deadline:
        for pid in remaining:
            with suppress(OSError):
                os.kill(pid, signal.SIGKILL)
        time.sleep(POLL_SECONDS / 10)
    with suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


def _descendants() -> list[int]:
    children: dict[int, list[int]] = {}
    living = set()
    for entry in Path("/proc").glob("[0-9]*"):
        with suppress(OSError, ValueError):
            state, parent = (entry / "stat").read_bytes().rpartition(b")")[2].split()[:2]
            children.setdefault(int(parent), []).append(int(entry.name))
            if state != b"Z":
                living.add(int(entry.name))
    found = [os.getpid()]
    for pid in found:
        found += children.get(pid, ())
    return [pid for pid in found[1:] if pid in living]
