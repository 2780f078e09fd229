"""`launch --build` judges what the running script restores, whatever its command names."""

from textwrap import dedent
from unittest import mock

import pytest
import torch
from torch import nn

from ckptcheck.commands.launch.reader import plan_command
from ckptcheck.commands.launch.watching import is_watched
from ckptcheck.targets import command
from tests.models import write
from tests.support import ask

SCRIPT = """
import glob, torch
from torch import nn
class Net(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.first, self.last = nn.Linear(3, width), nn.Linear(width, 1)
class Descent(torch.optim.Optimizer):
    def add_param_group(self, group):  # torch's own would import its compiler, which takes seconds
        self.param_groups.append(group)
def optimizer_of(*parts):
    return Descent([{"params": list(part.parameters())} for part in parts], {})
def read(name):
    return torch.load(glob.glob(name + ".*")[0], weights_only=False)
def fit(net):
    optimizer_of(net)
    net.first(torch.ones(3))
"""
OPTIMIZER = {"state": {}, "param_groups": [{"params": [0, 1, 2, 3]}]}
RESUME = """
net = Net(4)
net.load_state_dict(read("old")["model"])
optimizer = optimizer_of({parts})
try:
    optimizer.load_state_dict(read("old")["optimizer"])
except {caught}:
    pass
fit(net)
"""


def weights(width):
    return nn.ModuleDict({"first": nn.Linear(3, width), "last": nn.Linear(width, 1)}).state_dict()


def launch(text, *flags):
    """The answer, with the number of times that the script was run."""
    write("train.py", SCRIPT + dedent(text))
    with mock.patch.object(command, "run_contained", wraps=command.run_contained) as run:
        answer = ask("launch", "--build", "--", "python", "train.py", *flags)
    answer.runs = run.call_count
    return answer


def gaps(answer):
    return [(gap["code"], gap["command"]) for gap in answer["skipped"] if gap["matters"]]


def test_a_part_that_a_config_names_is_judged_at_that_line():
    torch.save(weights(6), "part.pt")
    write("net.yaml", "stages:\n  - width: 4\n    file: part.pt\n")
    answer = launch("net = Net(4); net.load_state_dict(read('part')); fit(net)", "-b", "net.yaml")
    finding = answer.only("shape-mismatch")
    assert (finding["path"], finding["line"]) == ("net.yaml", 3)
    assert finding["data"]["setting"] == "width" and not gaps(answer)


def test_two_files_that_a_child_process_loads_are_settled_by_one_run():
    torch.save(weights(4), "g.pt"), torch.save(weights(6), "d.pt")
    text = """
        def work():
            one, other = Net(4), Net(6)
            optimizer_of(one)
            one.load_state_dict(read("g")), other.load_state_dict(read("d"))
            fit(one)
        if __name__ == "__main__":
            child = torch.multiprocessing.Process(target=work)
            child.start(), child.join()
    """
    answer = launch(text, "-pg", "g.pt", "-pd", "d.pt")
    assert (answer.alarms, answer["complete"], answer.runs) == ([], True, 1)


@pytest.mark.parametrize(
    ("parts", "caught", "severities"),
    [
        ("net.first, net.last", "KeyError", ["error"]),
        ("net.last", "ValueError", ["warning"]),
    ],
)
def test_an_optimizer_is_judged_as_it_is_restored(parts, caught, severities):
    torch.save({"model": weights(4), "optimizer": OPTIMIZER}, "old.pt")
    answer = launch(RESUME.format(parts=parts, caught=caught))
    assert [(each["rule"], each["severity"]) for each in answer.alarms] == [
        ("resume-state", s) for s in severities
    ]
    assert all("1 group of 4" in each["message"] and each["path"] == "train.py" for each in answer.alarms)
    assert answer.runs == 1


def test_a_fresh_start_without_data_is_incomplete_and_offers_a_dry_run():
    torch.save({"edge_weight": torch.ones(3)}, "graph.pt")
    answer = launch("read('graph'); fit(Net(4))")
    assert "Net, which starts fresh" in str(answer["checked"]) and answer.status == 0
    assert gaps(answer) == [("data", "ckptcheck run -- python train.py")]


def test_a_misfit_that_comes_from_no_known_file_is_no_pass():
    write("rows.jsonl", '{"text": "a"}\n')
    answer = launch(
        "net = Net(4); net.load_state_dict(Net(6).state_dict()); fit(net)", "--data", "rows.jsonl"
    )
    assert [code for code, _ in gaps(answer)] == ["restore"]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_file_of_torchscript_loads_and_a_named_restore_costs_one_run():
    torch.jit.save(torch.jit.trace(nn.Linear(3, 2), torch.ones(3)), "whole.pt")
    torch.save({"model": weights(4), "optimizer": OPTIMIZER}, "old.pt")
    text = "torch.jit.load(*glob.glob('w*'))" + RESUME.format(parts="net", caught="KeyError")
    answer = launch(text, "--init_from", "old.pt")
    assert (answer.alarms, answer["complete"], answer.runs) == ([], True, 1)
    assert "the whole model in whole.pt" in str(answer["checked"])


def test_without_build_a_gap_that_watching_would_close_offers_it():
    torch.save(weights(4), "g.pt"), write("net.yaml", "stages:\n  - file: g.pt\n"), write("train.py", "pass")
    for words in ("-pg g.pt", "-b net.yaml"):
        offers = {offer for _, offer in gaps(ask("launch", "--", "python", "train.py", *words.split()))}
        assert offers == {f"ckptcheck launch --build -- python train.py {words}"}


@pytest.mark.parametrize(("name", "is_run"), [("finetune", True), ("prepare", False), ("serve", False)])
def test_only_a_program_that_may_train_is_run_for_what_it_shows(name, is_run, tmp_path):
    write(f"{name}.py", "pass"), write("rows.jsonl", "{}\n")
    plan = plan_command(["python", f"{name}.py", "--train_file", "rows.jsonl"], str(tmp_path), {})
    assert any(map(is_watched, plan.jobs)) == is_run
