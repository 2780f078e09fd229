"""`diff` on ten times the tensors or tokens, beside the same job at its usual size."""

import json

import numpy as np
import torch
from safetensors.torch import save_file

from benchmarks.diff import write
from benchmarks.fix import vocabularies
from benchmarks.measure import CKPTCHECK, Job, report, side_by_side


def searched(folder, tensors):
    """Three edits, and the names in another order, so that no shortcut applies."""
    old, spec = write(folder / "old.pt", tensors, (4, 4), "layers"), folder / "model.json"
    names = [
        name.replace("layers", "model.blocks").replace("attn", "attention").replace("mlp.up", "ffn")
        for name in torch.load(old, map_location="meta")
    ]
    np.random.default_rng(0).shuffle(names)
    spec.write_text(json.dumps({"tensors": {name: [4, 4] for name in names}}))
    return [old, spec]


def shuffled(folder, tokens):
    old, new = vocabularies(folder, tokens)
    save_file({"embed_tokens.weight": torch.zeros(tokens, 2)}, folder / "table.safetensors")
    return [folder / "table.safetensors", new, "--old-vocab", old]


def run(folder):
    for name, make, usual in (
        ("tensors renamed by three edits", searched, 5_000),
        ("tokens in another order", shuffled, 50_000),
    ):
        jobs = []
        for size in (10 * usual, usual):
            (home := folder / f"{make.__name__}-{size}").mkdir()
            jobs.append(Job([*CKPTCHECK, "diff", *make(home, size)], status=1))
        report(f"`diff`, {10 * usual:,} {name}; beside {usual:,}", *side_by_side(*jobs, rounds=3), "10")
