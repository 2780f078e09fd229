"""Conversions and a merge in which every number changes, beside copying the file and waiting for the disk."""

import json

import torch
from safetensors.torch import save_file

from benchmarks.fix import beside_copy

WIDTH, RANK = 2048, 16
TARGET = "3"


def layers(path, name, dtype):
    """1 GB of [3 * WIDTH, WIDTH] matrices. Returns the blocks that hold them."""
    matrix = torch.randn(3 * WIDTH, WIDTH).to(dtype)
    blocks = [f"layers.{number}" for number in range(round(10**9 / matrix.nbytes))]
    save_file({f"{block}.{name}.weight": matrix.clone() for block in blocks}, path)
    return blocks


def convert(folder, title, wanted):
    old, spec = folder / "old.safetensors", folder / "model.json"
    blocks = layers(old, "qkv", torch.bfloat16)
    tensors = {f"{block}.{name}": shape for block in blocks for name, shape in wanted.items()}
    spec.write_text(json.dumps({"tensors": tensors}))
    beside_copy(folder, f"`fix`, {title} 1 GB", ["fix", old, spec], old, TARGET, rounds=2)


def merge(folder):
    base, adapter = folder / "base.safetensors", folder / "adapter"
    shapes = {"A": (RANK, WIDTH), "B": (3 * WIDTH, RANK)}
    factors = {
        f"base_model.model.{block}.qkv.lora_{role}.weight": torch.randn(shape)
        for block in layers(base, "qkv", torch.bfloat16)
        for role, shape in shapes.items()
    }
    adapter.mkdir()
    save_file(factors, adapter / "adapter_model.safetensors")
    (adapter / "adapter_config.json").write_text(
        json.dumps({"peft_type": "LORA", "r": RANK, "lora_alpha": 8})
    )
    words = ["fix", adapter, base, "--merge"]
    beside_copy(folder, "`fix --merge`, into every layer of 1 GB of bfloat16", words, base, TARGET, rounds=2)


def run(folder):
    convert(folder, "splitting", {f"{name}.weight": [WIDTH, WIDTH] for name in "qkv"})
    convert(folder, "transposing", {"qkv.weight": [WIDTH, 3 * WIDTH]})
    merge(folder)
