"""What launch learns from a script's own loading code. Running the script is the oracle."""

import json
import runpy
import sys
from argparse import Namespace
from itertools import pairwise
from pathlib import Path
from textwrap import dedent, indent

import pytest
import torch
from torch import nn

from tests.shell.files import write
from tests.support import ask

NETS = """
from dataclasses import dataclass
from torch import nn

@dataclass
class Sizes:
    n_layer: int = 2
    n_embd: int = 6

    @classmethod
    def named(cls, name):
        return cls(**PRESETS[name])

PRESETS = {"small": dict(n_embd=6), "large": dict(n_layer=3, n_embd=10)}

class Block(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.query, self.value = nn.Linear(width, width), nn.Linear(width, width)

class Net(nn.Module):
    def __init__(self, sizes=None):
        super().__init__()
        sizes = sizes or Sizes()
        self.stem = nn.Linear(3, sizes.n_embd)
        self.blocks = nn.ModuleList(Block(sizes.n_embd) for _ in range(sizes.n_layer))
"""
HELPERS = """
import torch

def restore(path, model):
    saved = torch.load(path, weights_only=False)
    model.load_state_dict(saved["state_dict"])

def upgrade(saved):
    saved["state_dict"] = saved.pop("model")

class Runner:
    def __init__(self, args, model):
        self.path, self.model = args.init, model

    def start(self):
        restore(self.path, self.model)
"""
SCRIPT = """
import argparse, contextlib, os, torch
import own_helpers as helpers
from own_nets import Net, Sizes

def main(args):
    model = Net()
{}

parser = argparse.ArgumentParser()
parser.add_argument("--init")
parser.add_argument("--ema", action="store_true")
main(parser.parse_args())
"""
LOAD = "saved = torch.load(args.init, weights_only=False)\n"


def state(width=6, layers=2, prefix="", names=("query", "value")):
    parts = {"stem": nn.Linear(3, width)}
    for number in range(layers):
        parts[f"blocks.{number}.norm"] = nn.LayerNorm(width)
        parts |= {f"blocks.{number}.{name}": nn.Linear(width, width) for name in names}
    return {f"{prefix}{at}.{name}": t for at, part in parts.items() for name, t in part.state_dict().items()}


FILES = {
    "bare": state,
    "wrapped": lambda: {"model": state(), "epoch": 3},
    "list": lambda: [state(), 3],
    "whole": lambda: nn.TransformerEncoderLayer(4, 2, 4),
    "parallel": lambda: state(prefix="module."),
    "compiled": lambda: state(prefix="_orig_mod."),
    "nested": lambda: state(prefix="backbone."),
    "fused": lambda: state(names=("qv",)),
    "large": lambda: state(10, 3),
    "deep": lambda: state(layers=3),
    "with decoder": lambda: state() | state(prefix="decoder."),
}


def launch(file, code, *flags):
    write("own_nets.py", NETS)
    write("own_helpers.py", HELPERS)
    write("train.py", SCRIPT.format(indent(dedent(code), "    ")))
    torch.save(FILES[file](), "start.pt")
    return ask("launch", *flags, "--", "python", "train.py", "--init", "start.pt")


@pytest.fixture
def run_script(monkeypatch):
    monkeypatch.syspath_prepend(".")
    monkeypatch.setattr(sys, "argv", ["train.py", "--init", "start.pt"])
    yield lambda: runpy.run_path("train.py")
    for name in ("own_nets", "own_helpers"):
        sys.modules.pop(name, None)


@pytest.mark.parametrize(
    ("file", "code", "rule", "told"),
    [
        ("bare", LOAD + "model.load_state_dict(saved['net'])", "nothing-loads", "is a bare state dict"),
        ("wrapped", "helpers.restore(args.init, model)", "nothing-loads", "'model' in place of 'state_dict'"),
        ("wrapped", "helpers.Runner(args, model).start()", "nothing-loads", "own_helpers.py:5 reads"),
        ("wrapped", LOAD + "x = {k[7:]: v for k, v in saved['net'].items()}", "nothing-loads", "'net'"),
        ("wrapped", LOAD + "model.load_state_dict(saved['model']); saved['ema']", "missing-keys", "'ema'"),
        ("wrapped", LOAD + "saved['best_loss']", "resume-state", "has only 'model' and 'epoch'"),
        ("bare", LOAD + "del saved['masks']", "nothing-loads", "reads 'masks'"),
        ("list", LOAD + "saved['model']", "nothing-loads", "is a list of 2 items"),
        ("whole", LOAD + "saved['model']", "nothing-loads", "is a whole pickled model"),
        ("whole", LOAD + "model.load_state_dict(saved)", "nothing-loads", "Pass its state_dict()"),
        ("wrapped", LOAD + "model.load_state_dict(saved)", "nothing-loads", "Pass its entry ['model']"),
        ("wrapped", LOAD + "model.load_state_dict(saved.get('net', saved))", "nothing-loads", "'model'"),
        ("bare", LOAD + "saved.eval()", "nothing-loads", "as if it were a model"),
        (
            "bare",
            "if torch.cuda.is_available():\n    saved = torch.load(args.init)\n"
            "else:\n    saved = torch.load(args.init, 'cpu')\nsaved['net']",
            "nothing-loads",
            "KeyError: 'net'",
        ),
        (
            "bare",
            "if not os.environ.get('SKIP'):\n    torch.load(args.init)['net']",
            "nothing-loads",
            "if the run comes to that line",
        ),
        ("parallel", LOAD + "model.load_state_dict(saved)", "renamed-keys", "removeprefix('module.')"),
        ("compiled", LOAD + "model.load_state_dict(saved)", "renamed-keys", "'_orig_mod.'"),
        (
            "bare",
            LOAD + "model = torch.nn.DataParallel(model).cpu()\nmodel.load_state_dict(saved)",
            "renamed-keys",
            "Load into model.module",
        ),
        ("nested", LOAD + "model.load_state_dict(saved)", "unexpected-keys", "under 'backbone'"),
        (
            "fused",
            LOAD + "assert not model.load_state_dict(saved, strict=False).missing_keys",
            "unexpected-keys",
            "Block has query and value",
        ),
        (
            "large",
            LOAD + "Net(Sizes.named('small')).load_state_dict(saved, strict=False)",
            "setting-changed",
            "Build it with n_layer=3 and n_embd=10",
        ),
    ],
)
def test_a_load_that_fails_is_named(run_script, file, code, rule, told):
    assert told in json.dumps(launch(file, code).only(rule))
    with pytest.raises((KeyError, TypeError, RuntimeError, AttributeError, AssertionError)):
        run_script()


@pytest.mark.parametrize(
    ("file", "code"),
    [
        ("wrapped", "model.load_state_dict(saved['model'])"),
        ("list", "model.load_state_dict(saved[0])"),
        ("bare", "model.load_state_dict(saved['net'] if 'net' in saved else saved)"),
        ("bare", "model.load_state_dict(saved.get('net') or saved)"),
        ("bare", "if 'net' in saved.keys():\n    saved = saved['net']\nmodel.load_state_dict(saved)"),
        ("bare", "try:\n    saved = saved['net']\nexcept KeyError:\n    pass\nmodel.load_state_dict(saved)"),
        ("bare", "with contextlib.suppress(KeyError):\n    saved['net']"),
        ("bare", "for key in ('net', 'model'):\n    if key in saved:\n        saved = saved[key]"),
        ("bare", "if not isinstance(saved, dict):\n    saved = saved.state_dict()"),
        ("bare", "if len(saved) < 3:\n    saved['net']"),
        ("bare", "len(saved) < 3 and saved['net']"),
        ("bare", "if len(saved) > 3:\n    return\nsaved['net']"),
        ("bare", "for _ in os.environ.get('NONE', ''):\n    saved['net']"),
        ("bare", "saved = {'net': saved}\nmodel.load_state_dict(saved['net'])"),
        ("wrapped", "if args.ema:\n    saved['ema']"),
        ("wrapped", "saved.setdefault('step', 0)\nsaved['step']"),
        ("wrapped", "other = saved\nother['step'] = 0\nsaved['step']"),
        ("wrapped", "saved |= {'step': 0}\nsaved['step']"),
        ("wrapped", "[saved.update(step=n) for n in [0]]\nsaved['step']"),
        ("wrapped", "def fill():\n    saved['step'] = 0\nfill()\nsaved['step']"),
        ("wrapped", "helpers.upgrade(saved)\nmodel.load_state_dict(saved['state_dict'])"),
        ("wrapped", "torch.save({'step': 1}, args.init)\ntorch.load(args.init)['step']"),
        ("wrapped", "for v in saved.values():\n    v == 3 or v.update(n=1)\nsaved['model']['n']"),
        ("whole", "saved.eval().state_dict()"),
        ("parallel", "torch.nn.DataParallel(model).load_state_dict(saved)"),
        ("parallel", "model.load_state_dict({k[7:]: v for k, v in saved.items()})"),
        ("parallel", "for k in list(saved):\n    saved[k[7:]] = saved.pop(k)\nmodel.load_state_dict(saved)"),
        (
            "parallel",
            "torch.nn.modules.utils.consume_prefix_in_state_dict_if_present(saved, 'module.')\n"
            "model.load_state_dict(saved)",
        ),
        (
            "parallel",
            "if len(saved):\n    model = torch.nn.DataParallel(model)\nmodel.load_state_dict(saved)",
        ),
        ("bare", "torch.nn.DataParallel(model).module.load_state_dict(saved)"),
        ("nested", "torch.nn.ModuleDict({'back' + 'bone': model}).load_state_dict(saved)"),
        ("nested", "torch.nn.ModuleDict(dict(backbone=model)).load_state_dict(saved)"),
        ("with decoder", "assert not model.load_state_dict(saved, strict=False).missing_keys"),
        ("deep", "assert not Net(Sizes()).load_state_dict(saved, strict=False).missing_keys"),
        ("large", "Net(Sizes.named('large')).load_state_dict(saved)"),
        (
            "large",
            "s = Sizes()\ns.n_layer, s.n_embd = 3, len(saved['stem.bias'])\nNet(s).load_state_dict(saved)",
        ),
        ("large", "s = Sizes()\nvars(s).update(n_layer=3, n_embd=10)\nNet(s).load_state_dict(saved)"),
    ],
)
def test_a_load_that_works_raises_no_alarm(run_script, file, code):
    launch(file, LOAD + code).assert_clean()
    run_script()


def test_a_model_from_a_library_may_have_any_names():
    code = LOAD + "import timm\ntimm.create_model('x').load_state_dict(saved)"
    launch("nested", code).assert_clean()


def test_a_file_beside_it_that_has_the_keys_is_offered():
    torch.save({"state_dict": state()}, "full.pt")
    finding = launch("bare", "helpers.restore(args.init, model)").only("nothing-loads")
    assert (finding["severity"], finding["data"]["suggestion"]) == ("error", "full.pt")


def test_a_path_from_a_config_is_followed():
    write("run.yaml", "model:\n  pretrained: start.pt\n")
    write("train.py", "import torch\ncfg = read()\ntorch.load(cfg['model']['pretrained'])['net']\n")
    torch.save(state(), "start.pt")
    ask("launch", "--", "python", "train.py", "--config", "run.yaml").only("nothing-loads")


def test_an_unmet_restore_offers_the_same_question_with_build():
    answer = launch("bare", LOAD + "model.load_state_dict(saved)")
    offers = [gap["command"] for gap in answer["skipped"] if gap["code"] == "restore"]
    assert offers == ["ckptcheck launch --build -- python train.py --init start.pt"]


FLAGS = """
import argparse, torch
parser = argparse.ArgumentParser()
parser.add_argument("--init")
for_model = parser.add_argument_group()
for_model.add_argument("--n_heads", type=int, default=2)
for_model.add_argument("--keep", type=int, default=-1)
for_model.add_argument("--report_every", type=int, default=10)
args = parser.parse_args()
build(args.n_heads, args.keep, args.report_every).load_state_dict(torch.load(args.init)["model"])
"""
WORDS = {"embeddings.weight": torch.zeros(37, 8), "out.weight": torch.zeros(8, 8)}


def launch_with_flags(*flags, more=""):
    write("train.py", FLAGS + more)
    return ask("launch", "--", "python", "train.py", "--init", "run/last.pt", *flags)


@pytest.mark.parametrize("key", ["params", "recipe"])
def test_a_saved_setting_that_is_a_dimension_shapes_the_model(key):
    Path("run").mkdir()
    settings = {"emb_dim": 8, "n_heads": 2, "keep": 37, "report_every": 37}
    torch.save({"model": WORDS, key: settings}, "run/last.pt")
    data = launch_with_flags().only("setting-changed")["data"]
    assert (data["setting"], data["checkpoint"], data["target"]) == ("keep", 37, -1)
    launch_with_flags("--keep", "37").assert_clean()


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("last.opt", '{"emb_dim": WIDTH, "n_heads": 4}'),
        ("last.pt.yaml", "emb_dim: WIDTH\nn_heads: 4"),
        ("opt.txt", "--- Options ---\n  emb_dim: WIDTH\n  n_heads: 4 \t[default: 2]\n--- End ---"),
    ],
)
def test_a_settings_file_beside_the_checkpoint_counts_if_it_describes_it(name, text):
    write(f"run/{name}", text.replace("WIDTH", "8"))
    torch.save({"model": WORDS}, "run/last.pt")
    assert f"n_heads is 4 in run/{name}" in launch_with_flags().only("setting-changed")["message"]
    launch_with_flags(more=f"read_settings('{name}')").assert_clean()
    write(f"run/{name}", text.replace("WIDTH", "16"))
    launch_with_flags().assert_clean()


def test_flags_that_the_built_model_does_not_follow_are_not_judged():
    write("run/last.json", '{"emb_dim": 8, "n_heads": 4}')
    torch.save(nn.Linear(8, 8).state_dict(), "run/last.pt")
    write(
        "train.py",
        """
        import argparse, torch
        parser = argparse.ArgumentParser()
        parser.add_argument("--emb_dim", default=6)
        parser.add_argument("--n_heads", default=2)
        parser.parse_args()
        torch.nn.Linear(8, 8).load_state_dict(torch.load("run/last.pt"))
        """,
    )
    ask("diff", "run/last.pt", "--build", "--", sys.executable, "train.py").assert_clean()


def test_weights_under_params_are_no_settings():
    torch.save({"params": state(), "params_ema": state(), "hp": Namespace(depth=2)}, "both.pt")
    assert ask("inspect", "both.pt")["checkpoint"]["settings"] == {"depth": 2}


def test_a_vocabulary_is_found_under_its_owners_name():
    tokens = [f"w{number}" for number in range(37)]
    torch.save({"model": WORDS, "dico_id2word": dict(enumerate(tokens))}, "last.pt")
    write("vocab.txt", "\n".join(reversed(tokens)))
    ask("diff", "last.pt", "vocab.txt").only("vocab-order")


def convolutions(*channels):
    pairs = pairwise(channels)
    return nn.Sequential(*(nn.Conv2d(taken, given, 3) for taken, given in pairs)).state_dict()


@pytest.mark.parametrize(
    ("tensors", "setting", "shown"),
    [
        (convolutions(3, 8, 16, 8, 3), "ngf: 16", 8),
        (convolutions(3, 8, 16, 8, 3), "ngf: 8", None),
        (convolutions(3, 8, 16, 8, 3) | {"time.weight": torch.zeros(64, 16)}, "model_channels: 16", None),
        (convolutions(3, 8, 16, 32, 5), "base_channels: 16", None),
        (convolutions(3, 8, 16, 32, 64), "base_channels: 12", None),
        ({"emb_g.weight": torch.zeros(9, 4)}, "n_speakers: 4", 9),
        ({"emb_g.weight": torch.zeros(9, 4)}, "n_speakers: 8", None),
        ({"spk_emb.weight": torch.zeros(9, 4), "spk_emb.bias": torch.zeros(9)}, "n_speakers: 4", None),
    ],
)
def test_shapes_show_base_channels_and_speakers(tensors, setting, shown):
    torch.save(tensors, "last.pt")
    write("run.yaml", f"model:\n  dropout: 0.1\n  activation: relu\n  {setting}\n")
    alarms = ask("diff", "last.pt", "run.yaml").alarms
    assert [alarm["data"]["checkpoint"] for alarm in alarms] == ([shown] if shown else [])
