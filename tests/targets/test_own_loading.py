"""What `--build` and `run` make of a script's own loading."""

import sys

import pytest
import torch
from torch import nn

from ckptcheck.compare.comparison import compare
from ckptcheck.compare.matching import match_tensors
from ckptcheck.compare.new_head import as_new_head
from ckptcheck.compare.new_modules import with_new_modules
from ckptcheck.frameworks import conventions_of
from ckptcheck.probe import failures, named_files
from ckptcheck.records.checkpoint import Checkpoint, Tensor
from ckptcheck.records.model import Model
from ckptcheck.records.source import Source
from tests.dryrun.running import PRELUDE, dry_run
from tests.models import write
from tests.support import ask

SCRIPT = """
import argparse, json
class Net(nn.Module):
    def __init__(self, config, adapted=False):
        super().__init__()
        width = config["width"]
        block = lambda: {"mix": nn.Linear(width, width), **({"side": nn.Linear(width, 1)} if adapted else {})}
        self.blocks = nn.ModuleList(nn.ModuleDict(block()) for _ in range(config["depth"]))

parser = argparse.ArgumentParser()
parser.add_argument("--config"), parser.add_argument("--depth", type=int, default=2)
parser.add_argument("then")
args = parser.parse_args()
config = {**json.load(open(args.config)), "depth": args.depth}
def tune(net):
    Descent([{"params": [one for name, one in net.named_parameters() if "side" in name]}], {})
exec(args.then)
"""
LOAD = "net = Net(config, True); net.load_state_dict(torch.load('old.pt'), strict=False); tune(net)"


def layers(width, depth):
    return {
        f"blocks.{n}.mix.{name}": t
        for n in range(depth)
        for name, t in nn.Linear(width, width).state_dict().items()
    }


def command(then, *flags, width=4):
    write("train.py", PRELUDE + SCRIPT)
    write("net.json", f'{{\n"width": {width},\n"pretrained": "old.pt"\n}}')
    return sys.executable, "train.py", "--config", "net.json", *flags, then


def built(*words):
    return ask("diff", "old.pt", "--build", "--", *words)


@pytest.mark.parametrize("check", [built, dry_run])
def test_a_model_of_another_size_is_one_finding_that_names_its_settings(check):
    torch.save(layers(6, 3), "old.pt")
    answer = check(*command(LOAD))
    (finding,) = answer.alarms
    assert finding["data"]["settings"] == {
        "width": {"checkpoint": 6, "target": 4},
        "depth": {"checkpoint": 3, "target": 2},
    }
    assert finding["fixes"][0]["title"] == "Set width to 6 (net.json:2) and depth to 3 (--depth)"
    assert "ckptcheck/probe" not in getattr(answer, "output", "")


@pytest.mark.parametrize("check", [built, dry_run])
def test_adapters_that_the_script_trains_are_a_note(check):
    torch.save(layers(4, 2), "old.pt")
    answer = check(*command(f"{LOAD}; step()"))
    assert [(each["severity"], each["rule"]) for each in answer["findings"]] == [("note", "missing-keys")]


def test_a_start_that_is_never_opened_is_a_warning():
    torch.save(layers(4, 2), "old.pt")
    finding = built(*command("net = Net(config); step()")).only("nothing-loads")
    assert finding["severity"] == "warning" and "pretrained in net.json" in finding["message"]


def test_an_entry_that_the_file_lacks_is_the_misfit():
    torch.save({"weights": layers(4, 2), "epoch": 3}, "old.pt")
    words = command("pass")
    write(
        "train.py",
        PRELUDE + SCRIPT + "saved = torch.load('old.pt')\nNet(config).load_state_dict(saved['net'])",
    )
    finding = built(*words).only("run-failed")
    assert finding["data"]["missing"] == "net" and "'weights', 'epoch'" in finding["message"]


def test_another_set_than_the_script_takes_is_not_judged_in_its_place():
    torch.save({"model": layers(4, 2), "teacher": layers(6, 2)}, "old.pt")
    answer = built(*command("Net(config).load_state_dict(torch.load('old.pt')['teacher'])"))
    assert answer.status == 2 and "--key teacher" in str(answer)


def test_a_run_tells_of_a_start_that_it_passed_over_and_of_files_that_it_missed():
    torch.save(layers(4, 2), "old.pt")
    answer = dry_run(*command("step(); assert os.path.isdir('splits'), 'no data'"))
    start, crash = (
        next(f for f in answer.alarms if f["rule"] == rule) for rule in ("nothing-loads", "run-failed")
    )
    assert start["severity"] == "warning" and any("splits" in row for row in crash["evidence"])


def test_only_a_key_of_the_loaded_file_is_laid_to_it(monkeypatch):
    monkeypatch.setattr(failures, "_loaded", {})
    saved, config = {"model": {"a": 1}}, {}
    failures.note_loaded("old.pt", saved)
    with pytest.raises(KeyError) as inner:
        saved["model"]["b"]
    with pytest.raises(KeyError) as other:
        print(saved["model"], config["rate"])
    assert failures.absent_entry(inner.value)["entries"] == ["a"]
    assert failures.absent_entry(other.value) is None


@pytest.mark.parametrize(
    ("config", "flags", "is_start"),
    [
        ("load_from: old.pt", [], True),
        ("load_from: old.pt\nstrict_load: false", [], True),
        ("", ["--init-from", "old.pt"], True),
        ("# load_from: old.pt", [], False),
        ("load_from: absent.pt", [], False),
        ("load_from: old.pt", ["load_from=null"], False),
        ("resume: false\nresume_path: old.pt", [], False),
        ("test_weights: old.pt", [], False),
        ("", ["--checkpoint", "old.pt", "--save-weights", "old.pt"], False),
    ],
)
def test_only_what_is_meant_to_be_loaded_first_is_a_start(config, flags, is_start, monkeypatch):
    write("old.pt", "")
    write("run.yaml", config)
    monkeypatch.setattr(sys, "argv", ["train.py", "run.yaml", *flags])
    monkeypatch.setattr(named_files, "_folder", ".")
    assert bool(list(named_files._named_starts())) == is_start


BASE = {f"blocks.{n}.{part}.weight": (8, 8) for n in range(2) for part in ("mix", "out")}
SIDE = {f"blocks.{n}.side.weight": (8, 1) for n in range(2)}


@pytest.mark.parametrize(
    ("saved", "added", "trained", "severities"),
    [
        ({}, SIDE, [*SIDE], ["note"]),
        ({}, SIDE, [*SIDE, *BASE], ["note"]),
        ({}, SIDE, None, ["warning"]),
        ({}, SIDE, [], ["error"]),
        ({}, SIDE, [*BASE], ["error"]),
        ({}, {"blocks.0.mix.bias": (8,)}, ["blocks.0.mix.bias"], ["error"]),
        ({}, {"blocks.2.mix.weight": (8, 8)}, ["blocks.2.mix.weight"], ["error"]),
        ({}, {"embed.weight": (2, 8)}, ["embed.weight", *BASE], ["error"]),
        ({"blocks.0.old.scale": (3,)}, SIDE, [*SIDE], ["error", "error"]),
    ],
)
def test_only_new_modules_that_are_trained_are_healthy(saved, added, trained, severities):
    old, new = (
        {n: Tensor(shape, "float32") for n, shape in (BASE | side).items()} for side in (saved, added)
    )
    match = match_tensors(conventions_of(Checkpoint(Source("old.pt"), "state dict", old)), Model("Net", new))
    assert [each.severity for each in with_new_modules(compare(match).differences, trained)] == severities


@pytest.mark.parametrize(
    ("name", "trained", "severity"),
    [
        ("concepts.vectors", [], "note"),
        ("prompt.embedding.weight", [], "note"),
        ("prompt.embedding.weight", [*BASE], "warning"),
        ("probe.weight", [], "warning"),
        ("head.kernel", [], "warning"),
    ],
)
def test_a_learned_input_over_a_frozen_base_is_no_new_head(name, trained, severity):
    old, new = (
        {n: Tensor(shape, "float32") for n, shape in side.items()} for side in (BASE, BASE | {name: (1, 8)})
    )
    match = match_tensors(conventions_of(Checkpoint(Source("old.pt"), "state dict", old)), Model("Net", new))
    differences = [as_new_head(each) for each in compare(match).differences]
    assert [each.severity for each in with_new_modules(differences, [name, *trained])] == [severity]


def test_another_width_and_depth_are_one_cause_without_an_experiment():
    torch.save(layers(6, 3), "old.pt")
    torch.save(layers(4, 2), "new.pt")
    finding = ask("diff", "old.pt", "new.pt").only("shape-mismatch")
    assert finding["data"]["layers"] == {"blocks": [3, 2]} and set(finding["keys"]) == set(layers(6, 3))


def test_fix_fits_the_average_too_and_keeps_its_own_values():
    saved = {key: {**layers(4, 2), "head.weight": torch.randn(3, 4)} for key in ("model", "ema")}
    torch.save(saved, "old.pt")
    torch.save({**layers(4, 2), "head.weight": torch.randn(5, 4)}, "new.pt")
    assert ask("fix", "old.pt", "new.pt", "--allow", "head.*", "-o", "out.pt").status == 0
    for key, weights in torch.load("out.pt").items():
        assert weights["head.weight"].shape == (5, 4)
        assert torch.equal(weights["blocks.1.mix.weight"], saved[key]["blocks.1.mix.weight"])


def test_a_table_of_speakers_gets_a_command():
    for name, speakers in (("old.pt", 9), ("new.pt", 2)):
        torch.save({**layers(4, 1), "speaker_emb.weight": torch.randn(speakers, 4)}, name)
    fixes = ask("diff", "old.pt", "new.pt").only("vocab-size")["fixes"]
    assert "--by-position" in fixes[0]["command"] and "token" not in str(fixes)


def test_an_empty_adapter_is_said_to_leave_the_base_unchanged():
    write("adapter/adapter_config.json", '{"peft_type": "LORA", "r": 2, "target_modules": ["mix"]}')
    torch.save({}, "adapter/adapter_model.bin")
    torch.save(layers(4, 2), "base.pt")
    finding = ask("diff", "adapter", "base.pt").only("nothing-loads")
    assert "saved empty" in finding["message"] and "base would run unchanged" in str(finding)
