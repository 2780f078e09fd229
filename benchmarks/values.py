"""`--values` on a cached 2 GB file, beside `torch.load` with an `isfinite` loop."""

import sys

import torch

from benchmarks.measure import CKPTCHECK, Job, report, side_by_side

FINITE = """
import sys, torch
print([name for name, tensor in torch.load(sys.argv[1]).items() if not torch.isfinite(tensor).all()])
"""
MOVED = """
import sys, torch
old, new = map(torch.load, sys.argv[1:])
print({name: float((new[name] - old[name]).norm() / old[name].norm()) for name in old})
"""


def write(path, tensors, shape, dtype=torch.float32):
    torch.save(
        {f"layers.{n}.weight": torch.empty(shape, dtype=dtype).uniform_() for n in range(tensors)}, path
    )
    return path


def check(name, path, target):
    jobs = Job([*CKPTCHECK, "inspect", path, "--values"]), Job([sys.executable, "-c", FINITE, path])
    report(f"`inspect --values`, {name}", *side_by_side(*jobs, rounds=3), target)


def run(folder):
    old, new = folder / "old.pt", folder / "new.pt"
    check("2 GB of float32", write(old, 200, (2500, 1000)), "0.25, 200 MB")
    check("2 GB of bfloat16", write(old, 200, (5000, 1000), torch.bfloat16), "0.25, 200 MB")
    check("one tensor of 2 GB", write(old, 1, (500_000, 1000)), "200 MB")
    files = [write(path, 100, (2500, 1000)) for path in (old, new)]
    jobs = Job([*CKPTCHECK, "diff", *files, "--values"]), Job([sys.executable, "-c", MOVED, *files])
    report("`diff --values`, two 1 GB files", *side_by_side(*jobs, rounds=3), "200 MB")
