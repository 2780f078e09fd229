"""`diff --build` on a script that loads 70 billion parameters, beside building its model on meta."""

import sys

import torch

from benchmarks.measure import CKPTCHECK, Job, report, side_by_side
from benchmarks.targets import save_hollow

MODEL = """
import torch
from torch import nn
layers = (nn.TransformerEncoderLayer(8192, 64, 36864) for _ in range(80))
model = nn.Sequential(nn.Embedding(32000, 8192), *layers)
"""
TRAINING = """
import sys
model.cuda().load_state_dict(torch.load(sys.argv[1]))
torch.optim.AdamW(model.parameters())
"""
ON_META = "import sys, torch\nwith torch.device('meta'): exec(sys.argv[1])"


def run(folder):
    script, names = folder / "train.py", {}
    script.write_text(MODEL + TRAINING)
    with torch.device("meta"):
        exec(MODEL, names)
    old = save_hollow(folder / "old.pt", names["model"].state_dict())
    ours = Job([*CKPTCHECK, "diff", old, "--build", "--", sys.executable, script, old])
    costs = side_by_side(ours, Job([sys.executable, "-c", ON_META, MODEL]), rounds=3)
    report("`diff --build` with a command, 70B parameters", *costs, "1.2")
