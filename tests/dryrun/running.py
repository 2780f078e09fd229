"""Write a script and give it a dry run."""

import json
import sys
from pathlib import Path
from textwrap import dedent

from tests.support import Answer, invoke

SCRIPTS = Path(__file__).parent / "scripts"

# A model, and `step()`, which trains it on one batch.
PRELUDE = """\
import os, sys, torch
from torch import nn
from torch.utils.data import DataLoader
model = nn.Sequential(nn.Linear(3, 3), nn.Linear(3, 1)).cuda()
class Descent(torch.optim.Optimizer):
    def add_param_group(self, group):  # torch's own would import its compiler, which takes seconds
        self.param_groups.append(group)
    def step(self):
        pass
optimizer = Descent(model.parameters(), {})
def step(batch=torch.ones(2, 3)):
    model(batch.cuda()).sum().backward()
    optimizer.step()
"""


def dry_run(*command, options=()):
    """The report, with what the command printed as `output`."""
    result = invoke("run", "--format", "json", *options, "--", *command)
    answer = Answer(json.loads(result.stdout))
    answer.status, answer.output = result.exit_code, result.stderr
    return answer


def write_script(text, prelude=PRELUDE):
    Path("train.py").write_text(prelude + dedent(text))


def run_script(text, *arguments, options=(), prelude=PRELUDE):
    write_script(text, prelude)
    return dry_run(sys.executable, "train.py", *arguments, options=options)


def line_of(finding):
    return Path(finding["path"]).read_text().splitlines()[finding["line"] - 1].strip()
