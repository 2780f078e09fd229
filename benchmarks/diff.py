"""`diff` of two checkpoints, beside loading both on the meta device and comparing their keys."""

import sys

import torch

from benchmarks.measure import CKPTCHECK, Job, report, side_by_side

BASELINE = """
import sys, torch
old, new = (torch.load(path, map_location="meta", mmap=True, weights_only=True) for path in sys.argv[1:])
print(old.keys() ^ new.keys(), [k for k in old.keys() & new.keys() if old[k].shape != new[k].shape])
"""
PARTS = ("attn.q", "attn.k", "attn.v", "attn.out", "mlp.up")


def write(path, tensors, shape, stack):
    names = (
        f"{stack}.{layer}.{part}.{leaf}"
        for layer in range(tensors // 10)
        for part in PARTS
        for leaf in ("weight", "bias")
    )
    # Neither side reads the data, so it is left as holes in the file.
    with torch.serialization.skip_data():
        torch.save({name: torch.empty(shape) for name in names}, path)
    return path


def compare(folder, name, tensors, shape, new_stack, target, rounds=9):
    files = [
        write(folder / "old.pt", tensors, shape, "layers"),
        write(folder / "new.pt", tensors, shape, new_stack),
    ]
    ours = Job([*CKPTCHECK, "diff", *files], status=int(new_stack != "layers"))
    report(name, *side_by_side(ours, Job([sys.executable, "-c", BASELINE, *files]), rounds=rounds), target)


def run(folder):
    compare(folder, "`diff`, two 1 GB files of 300 tensors", 300, (850, 1000), "layers", "0.05, 50 MB")
    compare(folder, "the same, 10 GB each", 300, (8500, 1000), "layers", "0.05, 50 MB")
    compare(folder, "`diff`, 5,000 tensors, all renamed", 5_000, (4, 4), "blocks", "", rounds=3)
    compare(folder, "`diff`, 50,000 tensors, all renamed", 50_000, (4, 4), "blocks", "0.1, 300 MB", rounds=5)
