"""`diff` against each kind of target, beside building the model on meta or comparing two checkpoints."""

import os
import sys

import torch
import transformers

from benchmarks.measure import CKPTCHECK, Job, report, side_by_side

CODE = """
from torch import nn
def build():
    return nn.Sequential(*[nn.TransformerEncoderLayer(4096, 32, 16384) for _ in range(32)])
"""
BUILD_CODE = "import runpy, sys, torch\nwith torch.device('meta'): runpy.run_path(sys.argv[1])['build']()"
BUILD_CONFIG = """
import sys, torch, transformers
config = transformers.AutoConfig.from_pretrained(sys.argv[1])
with torch.device("meta"): transformers.AutoModelForCausalLM.from_config(config)
"""
# torch 1.12 has no meta context, so this baseline builds on the CPU, and its model is small.
BUILD_FLAGS = """
import sys
from fairseq import options, tasks
from fairseq.dataclass.utils import convert_namespace_to_omegaconf
args = options.parse_args_and_arch(options.get_training_parser(), sys.argv[2:])
config = convert_namespace_to_omegaconf(args)
model = tasks.setup_task(config.task).build_model(config.model)
if sys.argv[1]:
    import torch
    torch.save({"model": model.state_dict(), "args": args, "optimizer_history": []}, sys.argv[1])
"""
FLAGS = ("--arch", "transformer_tiny", "-s", "de", "-t", "en")


def save_hollow(path, weights, **extras):
    tensors = {name: torch.zeros((), device="cpu").expand(tensor.shape) for name, tensor in weights.items()}
    torch.save({"model": tensors, **extras} if extras else tensors, path)
    return path


def diff(*words):
    return Job([*CKPTCHECK, "diff", *words])


def run(folder):
    code, config = folder / "net.py", folder / "train.yaml"
    code.write_text(CODE)
    config.write_text("model:\n  num_heads: 32\n  num_layers: 32\nlr: 0.1\n")
    names = {}
    exec(CODE, names)
    with torch.device("meta"):
        old = save_hollow(folder / "old.pt", names["build"]().state_dict(), cfg={"nhead": 32, "depth": 32})
    costs = side_by_side(diff(old, f"{code}:build"), Job([sys.executable, "-c", BUILD_CODE, code]), rounds=3)
    report("`diff` against a Python function, 6B parameters", *costs, "1.2")
    report("`diff` against a training config", *side_by_side(diff(old, config), diff(old, old)), "1")

    for family in ("llama", "mixtral"):
        home = folder / family
        settings = transformers.AutoConfig.for_model(family)
        with torch.device("meta"):
            model = transformers.AutoModelForCausalLM.from_config(settings)
        settings.architectures = [type(model).__name__]
        settings.save_pretrained(home)
        on_disk = transformers.core_model_loading.revert_weight_conversion(model, model.state_dict())
        save_hollow(home / "pytorch_model.bin", on_disk)
        jobs = diff(home, home / "config.json"), Job([sys.executable, "-c", BUILD_CONFIG, home])
        report(f"`diff` against the default {family} config", *side_by_side(*jobs, rounds=3), "1.2")

    if python := os.environ.get("FAIRSEQ_PYTHON"):
        data, saved = folder / "data", folder / "fairseq.pt"
        data.mkdir()
        for language in ("de", "en"):
            (data / f"dict.{language}.txt").write_text("".join(f"w{n} 1\n" for n in range(8000)))
        side_by_side(Job([python, "-c", BUILD_FLAGS, saved, data, *FLAGS]), rounds=1)
        jobs = (
            diff(saved, data, "--python", python, "--", *FLAGS),
            Job([python, "-c", BUILD_FLAGS, "", data, *FLAGS]),
        )
        report("`diff` against fairseq flags", *side_by_side(*jobs, rounds=3), "1.2")
