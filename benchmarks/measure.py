"""Time whole processes side by side, so that each figure is a ratio from one run."""

import os
import statistics
import subprocess
import sys
from typing import NamedTuple

CKPTCHECK = [sys.executable, "-m", "ckptcheck"]

# A child's peak memory starts from its parent's, so a small process starts the one that is measured.
_LAUNCHER = """
import os, subprocess, sys, time
start = time.perf_counter()
child = subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
_, status, usage = os.wait4(child.pid, 0)
print(time.perf_counter() - start, usage.ru_maxrss, os.waitstatus_to_exitcode(status))
"""


class Cost(NamedTuple):
    seconds: float
    megabytes: float


class Job(NamedTuple):
    """`status` is the exit status that shows that the command did its work."""

    command: list
    status: int = 0
    before: object = None


def _once(job):
    if job.before:
        job.before()
    words = [sys.executable, "-S", "-c", _LAUNCHER, *map(os.fspath, job.command)]
    seconds, peak, status = subprocess.run(words, capture_output=True, text=True, check=True).stdout.split()
    if int(status) != job.status:
        raise SystemExit(f"{job.command} ended with status {status}, not {job.status}")
    return Cost(float(seconds), int(peak) / (1e6 if sys.platform == "darwin" else 1e6 / 1024))


def side_by_side(*jobs, rounds=15):
    """The median time and the peak memory of each job. They take turns, after one round to warm up."""
    costs = [[_once(job) for job in jobs] for _ in range(rounds + 1)][1:]
    return [
        Cost(statistics.median(cost.seconds for cost in runs), max(cost.megabytes for cost in runs))
        for runs in zip(*costs, strict=True)
    ]


def report(name, ours, baseline, target):
    """Print one row of a Markdown table."""
    ratio = ours.seconds / baseline.seconds
    shown = f"{ratio:.3f}" if ratio < 0.2 else f"{ratio:.2f}"
    print(
        f"| {name} | {ours.seconds:.2f} s, {ours.megabytes:.0f} MB "
        f"| {baseline.seconds:.2f} s, {baseline.megabytes:.0f} MB | {shown} | {target} |",
        flush=True,
    )
