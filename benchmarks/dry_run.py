"""A dry run, and a guarded run, beside the same steps run plainly on the CPU."""

import sys

from benchmarks.measure import CKPTCHECK, Job, report, side_by_side

SCRIPT = """
import contextlib, sys, torch
from torch import nn

width, steps = map(int, sys.argv[1:3])
guard = __import__("ckptcheck").guard if "guard" in sys.argv else contextlib.nullcontext
device = "cuda" if torch.cuda.is_available() and "cpu" not in sys.argv else "cpu"
layers = [nn.TransformerEncoderLayer(width, 4, 4 * width, batch_first=True) for _ in range(4)]
model = nn.Sequential(nn.Embedding(1000, width), *layers, nn.Linear(width, 1000)).to(device)
optimizer = torch.optim.AdamW(model.parameters())
with guard():
    for words in torch.randint(1000, (steps, 8, 32)).to(device):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(words).flatten(0, 1), words.flatten()).backward()
        optimizer.step()
"""


def run(folder):
    script = folder / "train.py"
    script.write_text(SCRIPT)
    # In the narrow model, the time goes to calls and not to arithmetic, which is the worst case for both.
    for width, steps in ((256, 20), (16, 200)):
        train = [sys.executable, script, str(width), str(steps)]
        dry, guarded, plain = side_by_side(
            Job([*CKPTCHECK, "run", "--steps", str(steps), "--", *train]),
            Job([*train, "cpu", "guard"]),
            Job([*train, "cpu"]),
            rounds=3,
        )
        job = f"{steps} steps of a 4-layer transformer, {width} wide"
        report(f"`run`, {job}", dry, plain, "2")
        report(f"`guard()`, {job}", guarded, plain, "")
