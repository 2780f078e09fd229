"""A class or function as the target, on today's torch and on Python 3.8 with torch 1.12."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch import nn

from ckptcheck.frameworks.loading import load_target
from ckptcheck.records.options import DiffOptions
from tests.models import LanguageModel, hollow, save, write
from tests.support import ROOT, ask, invoke, spawn

MODELS = (ROOT / "tests" / "models.py").read_text()
HEAD = "import torch\nfrom torch import nn\n"
CLASSES = HEAD + MODELS[MODELS.index("class Block") : MODELS.index("def save")]


@pytest.fixture(params=["today's", "old"])
def python(request):
    return sys.executable if request.param == "today's" else request.getfixturevalue("fairseq_python")


def reason(answer):
    assert answer.status == 2, answer
    return str(answer)


def test_a_changed_argument_is_one_finding_and_the_users_folder_is_left_alone(python):
    save("old.pt", LanguageModel())
    write("code/blocks.py", CLASSES)
    write("code/net.py", "from blocks import LanguageModel")
    answer = ask("diff", "old.pt", "code/net.py:LanguageModel", "--arg", "inner=24", "--python", python)
    finding = answer.only("shape-mismatch")
    assert (finding["data"]["checkpoint"], finding["data"]["target"], len(finding["keys"])) == (20, 24, 6)
    assert sorted(os.listdir("code")) == ["blocks.py", "net.py"]


def test_a_huge_noisy_model_that_wants_a_gpu_is_built_without_memory_or_noise(python):
    save("old.pt", {"weight": hollow(200_000, 400_000), "mask": hollow(3)})
    code = """
import atexit, os, threading, time
print("{ not json"); os.system("echo more")
threading.Thread(target=time.sleep, args=(900,)).start()
def build():
    torch.cuda.set_device(0)
    model = nn.Linear(400_000, 200_000, bias=False, device="cuda:1")
    model.register_buffer("mask", torch.zeros(3, device="cuda").to("cuda", torch.float32).cuda())
    rates = [rate.item() for rate in torch.linspace(0, 0.1, 4)]
    return model.cuda().to(0), rates
"""
    write("net.py", HEAD + code)
    result = spawn("diff", "old.pt", "net.py:build", "--python", python)
    assert (result.returncode, result.stderr) == (0, ""), result
    assert "json" not in result.stdout


def test_code_that_reads_its_own_weights_is_built_on_the_cpu(python):
    save("old.pt", nn.Linear(3, 4))
    write("net.py", HEAD + "def build():\n m = nn.Linear(3, 4)\n m.weight.detach().numpy()\n return m")
    ask("diff", "old.pt", "net.py:build", "--python", python).assert_clean()


def test_what_the_models_own_loading_code_repairs_is_no_alarm(python):
    code = """
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.q, self.k, self.out = nn.Linear(4, 4, False), nn.Linear(4, 4, False), nn.LazyLinear(2)
        self.norm = nn.BatchNorm1d(2)
    def _load_from_state_dict(self, state, prefix, *rest):
        state["q.weight"], state["k.weight"] = state.pop("qk").chunk(2)
        state["out.bias"] = state.pop("offset")
        del state["cache"]
        super()._load_from_state_dict(state, prefix, *rest)
"""
    write("net.py", HEAD + code)
    norm = {f"norm.{name}": torch.ones(2) for name in ("weight", "bias", "running_mean", "running_var")}
    weights = {"qk": torch.ones(8, 4), "out.weight": torch.ones(2, 9), "offset": torch.ones(2), **norm}
    save("old.pt", {**weights, "cache": torch.ones(5)})
    real = "import net, torch; net.Net().load_state_dict(torch.load('old.pt'))"
    subprocess.run([python, "-c", real], check=True, capture_output=True)
    ask("diff", "old.pt", "net.py:Net", "--python", python).assert_clean()


def test_a_module_in_a_package_gives_its_trainable_parameters_in_order(python):
    code = """
from .sizes import DIM
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.z, self.frozen, self.a = nn.Embedding(9, DIM), nn.Embedding(2, DIM), nn.Linear(DIM, 9)
        self.a.weight = self.z.weight
        self.frozen.requires_grad_(False)
"""
    write("pkg/__init__.py", ""), write("pkg/sizes.py", "DIM = 4"), write("pkg/net.py", HEAD + code)
    text = "pkg.net:Net" if python == sys.executable else "pkg/net.py:Net"
    assert load_target(text, None, DiffOptions(python=python)).parameters == ("z.weight", "a.bias")


def test_what_no_shape_shows_is_caught_from_the_arguments_and_the_ties():
    code = """
class Net(nn.Module):
    def __init__(self, heads=8, dropout=0.5, norm=None):
        super().__init__()
        self.embed, self.out = nn.Embedding(9, 4), nn.Linear(4, 9, False)
        self.out.weight = self.embed.weight
"""
    write("net.py", HEAD + code)
    weights = {"embed.weight": torch.zeros(9, 4), "out.weight": torch.ones(9, 4)}
    save("old.pt", {"model": weights, "config": {"n_head": 4, "dropout": 0.1, "norm": "layer"}})
    changed = {finding["data"]["setting"] for finding in ask("diff", "old.pt", "net.py:Net").alarms}
    assert changed == {"heads", "tied weights"}
    save("copied.pt", {name: torch.ones(9, 4) for name in weights})
    ask("diff", "copied.pt", "net.py:Net").assert_clean()
    assert (
        ask("fix", save("once.pt", {"embed.weight": torch.ones(9, 4)}), "net.py:Net", "-o", "both.pt").status
        == 0
    )
    assert torch.load("both.pt")["out.weight"].equal(torch.ones(9, 4))


@pytest.mark.parametrize(
    ("code", "says"),
    [
        ("def build():\n    return 1 / 0", "ZeroDivisionError: division by zero at net.py:2"),
        ("def build(tags): pass", "build takes tags, each as --arg NAME=VALUE"),
        ("def build(): return {}", "build gives dict"),
        ("def built(): pass", "the nearest name is built"),
        ("import not_installed", "if another interpreter has it, pass --python"),
        ("raise SystemExit(3)", "SystemExit: 3"),
        ("import os; os._exit(0)", "the interpreter ended with status 0"),
    ],
)
def test_a_model_that_cannot_be_built_is_one_message(code, says):
    save("old.pt", nn.Linear(3, 4))
    write("net.py", code)
    result = invoke("diff", "old.pt", "net.py:build")
    assert result.exit_code == 2
    assert says in result.output
    assert "Traceback" not in result.output


def test_a_model_that_hangs_is_stopped(monkeypatch):
    save("old.pt", nn.Linear(3, 4))
    write("net.py", "while True: pass")
    monkeypatch.setenv("CKPTCHECK_BUILD_SECONDS", "1")
    assert "still running after 1 s" in reason(ask("diff", "old.pt", "net.py:build"))


def test_mistakes_in_naming_the_code_are_explained_before_anything_runs():
    save("old.pt", nn.Linear(3, 4))
    write("models.py", "open('ran', 'w')")
    assert "models.py:NAME" in reason(ask("diff", "old.pt", "models.py"))
    assert ask("diff", "old.pt", "model.py:Net").only("missing-file")["data"]["suggestion"] == "models.py"
    assert "cannot be started" in reason(ask("diff", "old.pt", "models.py:Net", "--python", "no/python"))
    with pytest.raises(Exception, match="not run here"):
        load_target("models.py:Net", None, DiffOptions(may_start_framework=False))
    assert not Path("ran").exists()
