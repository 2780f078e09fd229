import argparse
import subprocess
import sys

import torch

from tests.models import write
from tests.support import ask

SAVE = """
import torch
from zoo.nets import Net
class Head: ...
torch.save({"model": Net(2, 2), "head": Head()}, "best.pt")
"""


def test_a_pickled_model_names_the_modules_to_import_and_how():
    write("zoo/nets.py", "import torch\nclass Net(torch.nn.Linear): ...")
    subprocess.run([sys.executable, "-c", SAVE], check=True)
    (finding,) = ask("inspect", "best.pt")["findings"]
    assert finding["message"].endswith("must be able to import zoo.nets")
    package, script = (fix["title"] for fix in finding["fixes"])
    assert "holds zoo to PYTHONPATH" in package and "Define or import Head" in script


def test_classes_that_come_with_python_or_torch_need_no_import():
    torch.save({"model": torch.nn.Linear(2, 2), "args": argparse.Namespace()}, "best.pt")
    (finding,) = ask("inspect", "best.pt")["findings"]
    assert finding["message"].endswith("from torch 2.6 on")
