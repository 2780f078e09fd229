"""`same` on two cached files with all names changed, beside `torch.load` and `torch.equal`."""

import sys

import torch

from benchmarks.measure import CKPTCHECK, Job, report, side_by_side

EQUAL = """
import sys, torch
old, new = map(torch.load, sys.argv[1:])
assert all(torch.equal(old[name], new[name.replace("layers", "model.h")]) for name in old)
"""


def check(name, folder, tensors, shape, target):
    old, new = folder / "old.pt", folder / "new.pt"
    weights = [torch.empty(shape).uniform_() for _ in range(tensors)]
    torch.save({f"layers.{n}.weight": weight for n, weight in enumerate(weights)}, old)
    torch.save({f"model.h.{n}.weight": weight for n, weight in enumerate(weights)}, new)
    jobs = Job([*CKPTCHECK, "same", old, new]), Job([sys.executable, "-c", EQUAL, old, new])
    report(f"`same`, {name}", *side_by_side(*jobs, rounds=3), target)


def run(folder):
    check("two 1 GB files, all names changed", folder, 100, (2500, 1000), "0.5, 300 MB")
    for tensors in (5_000, 50_000):
        check(f"{tensors:,} small tensors, all names changed", folder, tensors, (4, 4), "")
