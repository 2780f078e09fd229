"""`diff` with a run's saved config, a Python config and the shapes alone, beside a plain `diff`."""

import torch

from benchmarks.measure import report, side_by_side
from benchmarks.targets import diff, save_hollow

LAYER = {"norm1.weight": (1024,), "attn.qkv.weight": (3072, 1024), "mlp.fc2.weight": (1024, 4096)}


def run(folder):
    shapes = {f"blocks.{n}.{name}": shape for n in range(300) for name, shape in LAYER.items()}
    shapes["head.weight"] = (1000, 1024)
    weights = {name: torch.empty(shape, device="meta") for name, shape in shapes.items()}
    yaml, python = folder / "new.yaml", folder / "new.py"
    yaml.write_text("model:\n  depth: 300\n  embed_dim: 1024\n  num_classes: 1000\n")
    python.write_text("model = dict(depth=300, embed_dim=1024, num_classes=1000)\n")
    (folder / "run/.hydra").mkdir(parents=True)
    (folder / "run/.hydra/config.yaml").write_text(yaml.read_text())
    bare = save_hollow(folder / "bare.pt", weights)
    jobs = {
        "a run's saved config": diff(save_hollow(folder / "run/last.pt", weights), yaml),
        "a Python config": diff(
            save_hollow(folder / "mm.pt", weights, meta={"cfg": python.read_text()}), python
        ),
        "the shapes alone": diff(bare, yaml),
    }
    for name, job in jobs.items():
        report(f"`diff` with {name}", *side_by_side(job, diff(bare, bare)), "2")
