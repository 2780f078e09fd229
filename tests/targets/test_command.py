"""A training command as the target. Where a script loads for itself, really running it gives the truth."""

import os
import pickle
import runpy
import sys
from fractions import Fraction
from unittest import mock

import pytest
import torch

import ckptcheck
from tests.models import write
from tests.support import ask, invoke

SCRIPT = """
import argparse, sys, torch
from torch import nn

class Net(nn.Module):
    def __init__(self, width, classes, grow):
        super().__init__()
        self.rates = [rate.item() for rate in torch.linspace(0, 1, 2)]
        self.body = nn.Sequential(nn.Linear(4, width), nn.BatchNorm1d(width), nn.Linear(width, width * grow))
        self.head = nn.Linear(width * grow, classes)

    def forward(self, x):
        return self.head(self.body(x))

parser = argparse.ArgumentParser()
for name, default in dict(width=6, classes=3, grow=2, warmup=2, init="", save="", then="").items():
    parser.add_argument("--" + name, type=type(default), default=default)
args = parser.parse_args()
other = nn.Sequential(nn.Linear(3, 5))
model = Net(args.width, args.classes, args.grow)
saved = torch.load(args.init) if args.init else None
exec(args.then)
optimizer = torch.optim.Adam(model.parameters())
model(torch.ones(2, 4)).sum().backward()
optimizer.step()
state = {"model": model.state_dict(), "optimizer": optimizer.state_dict()}
settings = {name: getattr(args, name) for name in ("width", "classes", "grow", "warmup")}
torch.save({**state, "args": settings}, args.save or "old.pt")
"""
LOAD = "model.load_state_dict(saved['model'])"


def really(*flags):
    with mock.patch.object(sys, "argv", ["train.py", "--save", "out.pt", *flags]):
        runpy.run_path("train.py")


def built(*flags, options=(), python=sys.executable):
    return ask("diff", "old.pt", *options, "--build", "--", python, "train.py", *flags)


@pytest.fixture(autouse=True)
def trained(_in_empty_folder):
    write("train.py", SCRIPT)
    really("--save", "old.pt")


def test_a_huge_model_on_a_gpu_is_judged_and_its_cause_found_by_putting_it_back():
    # The warm-up changes by the same numbers, so only an experiment can tell the two apart.
    gpu = "assert torch.cuda.is_available(); model = model.cuda().to('cuda:0'); open('log', 'w')"
    answer = built("--grow", "3000000000", "--warmup", "3000000000", "--then", gpu)
    finding = answer.only("shape-mismatch")
    assert finding["data"]["setting"] == "grow" and "warmup" not in finding["message"]
    assert set(finding["keys"]) == {"body.2.weight", "body.2.bias", "head.weight"}
    assert sorted(os.listdir()) == ["old.pt", "train.py"]


def test_the_scripts_own_second_attempt_to_load_counts_on_an_old_torch(fairseq_python):
    torch.save({"model": {f"module.{n}": t for n, t in torch.load("old.pt")["model"].items()}}, "old.pt")
    retry = "model.load_state_dict({name[7:]: value for name, value in saved['model'].items()})"
    flags = "--init", "old.pt", "--then", f"try: {LOAD}\nexcept RuntimeError: {retry}"
    really(*flags)
    answer = built(*flags, python=fairseq_python)
    answer.assert_clean()
    assert answer["complete"]


def test_a_load_that_torch_refuses_is_an_error_unless_the_script_tries_again():
    torch.save({**torch.load("old.pt"), "share": Fraction(1, 3)}, "old.pt")
    with pytest.raises(pickle.UnpicklingError):
        really("--init", "old.pt")
    answer = built("--init", "old.pt")
    assert (answer.status, [alarm["rule"] for alarm in answer.alarms]) == (1, ["needs-class"])
    assert answer.rules == ["needs-class"] and "weights_only=False" in answer.alarms[0]["fixes"][0]["title"]
    again = "try: torch.load('old.pt')\nexcept Exception: torch.load('old.pt', weights_only=False)\n1 / 0"
    assert not built("--then", again).alarms


RUNNER = """
class Runner:
    def __init__(self, model, cfg):
        self.model = model.pop("type")(**model)
"""


def test_the_config_that_mmengines_runner_is_given_is_compared_and_put_back():
    write("mmengine/runner/runner.py", RUNNER)
    saved = {"state_dict": torch.load("old.pt")["model"], "meta": {"cfg": "model = dict(size='small')"}}
    torch.save(saved, "old.pt")
    start = (
        "from mmengine.runner.runner import Runner\n"
        "class Sized(Net):\n"
        "    def __init__(self, size): super().__init__({'small': 6, 'large': 12}[size], 3, 2)\n"
        "config = {'model': {'type': Sized, 'size': 'large'}}\n"
        "model = Runner(model=config['model'], cfg=config).model"
    )
    write("train.py", SCRIPT.replace("model = Net(args.width, args.classes, args.grow)", start))
    assert built().only("shape-mismatch")["data"]["setting"] == "size"


def test_a_gate_entry_builds_its_command():
    entry = (
        f'[[diff]]\ncheckpoint = "old.pt"\nbuild = true\nflags = ["{sys.executable}", "train.py", "--grow=3"]'
    )
    write("ckptcheck.toml", entry)
    assert ask("check").only("shape-mismatch")["data"]["setting"] == "grow"


def test_a_head_that_the_script_leaves_out_on_purpose_is_no_error():
    body = "model.load_state_dict({n: t for n, t in saved['model'].items() if 'head' not in n}, strict=False)"
    flags = "--classes", "5", "--init", "old.pt", "--then", body
    really(*flags)
    finding = built(*flags).only("missing-keys")
    assert (finding["severity"], finding["keys"]) == ("warning", ["head.weight", "head.bias"])


def test_a_resume_meets_the_real_groups_of_the_optimizer():
    groups = "[{'params': model.body.parameters()}, {'params': model.head.parameters()}]"
    flags = (
        "--init",
        "old.pt",
        "--then",
        f"{LOAD}; torch.optim.Adam({groups}).load_state_dict(saved['optimizer'])",
    )
    with pytest.raises(ValueError, match="parameter groups"):
        really(*flags)
    assert built(*flags, options=["--resume"]).only("resume-state")["severity"] == "error"


def test_a_script_that_fails_after_it_has_a_model_is_incomplete():
    report = ckptcheck.diff(
        "old.pt", None, build=True, flags=["train.py", "--then", "open('absent.csv')"]
    ).to_dict()
    assert (report["verdict"], report["complete"]) == ("pass", False)
    assert "absent.csv" in str(report["skipped"])


def test_launch_builds_the_model_in_the_scripts_folder_and_only_when_asked():
    os.mkdir("code")
    os.rename("train.py", "code/train.py")
    write(
        "run.sh", f'cd code\ntorchrun --nproc_per_node 4 train.py --grow 1 --init ../old.pt --then "{LOAD}"'
    )
    with mock.patch("ckptcheck.targets.command.load") as load:
        ask("launch", "run.sh")
    assert not load.called
    assert ask("launch", "run.sh", "--build").only("shape-mismatch")["data"]["setting"] == "grow"


def test_a_command_is_not_run_unasked_and_one_without_a_model_is_no_pass():
    refusal = invoke("diff", "old.pt", "--", "python", "train.py")
    assert refusal.exit_code == 2 and "only with --build" in refusal.output
    answer = ask("diff", "old.pt", "--build", "--", sys.executable, "-c", "raise SystemExit('no data')")
    assert answer.status == 2 and "before it had built a model" in str(answer) and "no data" in str(answer)
