"""Configs that name their model's class, and constructors that take a config object."""

import shlex

import pytest
import torch
from torch import nn

from ckptcheck.targets.named_class import model_tables
from tests.models import write
from tests.support import ask

CODE = """
import dataclasses
from torch import nn

class Task(nn.Module):
    def __init__(self, width: int, act: nn.Module = None):
        super().__init__()
        self.net = nn.Linear(4, width)

@dataclasses.dataclass
class Sizes:
    width: int
    inputs: int = 4

def from_sizes(config: Sizes):
    return nn.ModuleDict({"net": nn.Linear(config.inputs, config.width)})
"""
STYLES = {
    "hydra": "width: 9\ndata: {_target_: absent.Data}\n"
    "model: {_target_: nets.Task, width: '${width}', act: {_target_: torch.nn.GELU}}",
    "lightning": "data: {class_path: absent.Data}\n"
    "model: {class_path: nets.Task, init_args: {width: 9, act: {class_path: torch.nn.GELU}}}",
    "params": "data: {target: absent.Data}\nmodel: {target: nets.Task, params: {width: 9}}",
}


@pytest.fixture(autouse=True)
def project(_in_empty_folder):
    write("nets.py", CODE)
    torch.save(nn.ModuleDict({"net": nn.Linear(4, 6)}).state_dict(), "old.pt")


@pytest.mark.parametrize("style", STYLES)
def test_the_model_alone_is_built_by_the_command_that_the_gap_gives(style):
    write("train.yaml", STYLES[style])
    unbuilt = ask("diff", "old.pt", "train.yaml")
    (command,) = {gap["command"] for gap in unbuilt["skipped"] if gap.get("command")}
    assert not unbuilt["complete"] and command == "ckptcheck diff old.pt train.yaml --build"
    finding = ask(*shlex.split(command)[1:]).only("shape-mismatch")
    assert (finding["data"]["checkpoint"], finding["data"]["target"]) == (6, 9)


@pytest.mark.parametrize(
    ("flags", "origin"), [((), "model/wide.yaml:2"), (("model.width=8",), "model.width")]
)
def test_the_fix_names_the_included_file_or_the_override_that_gave_the_value(flags, origin):
    write("train.yaml", "defaults:\n  - model: wide\n  - _self_")
    write("model/wide.yaml", "_target_: nets.Task\nwidth: 9")
    finding = ask("diff", "old.pt", "train.yaml", "--build", "--", *flags).only("shape-mismatch")
    assert finding["fixes"][0]["title"].endswith(f"width to 6 ({origin})")


def test_a_dataclass_is_filled_from_the_saved_settings_and_one_of_them_changed():
    torch.save({"model": torch.load("old.pt"), "args": {"width": 6, "lr": 0.1}}, "old.pt")
    finding = ask("diff", "old.pt", "nets.py:from_sizes", "--arg", "config.width=9").only("shape-mismatch")
    assert finding["data"]["setting"] == "width"


@pytest.mark.parametrize(
    ("settings", "places", "is_sure"),
    [
        ({"loss": {"_target_": "a.B"}, "model": {"_target_": "a.C"}}, [("model",)], True),
        ({"fit": {"model": {"class_path": "a.B"}}}, [("fit", "model")], True),
        (
            {"g": {"_target_": "a.G"}, "d": {"_target_": "a.D"}, "logger": {"_target_": "a.L"}},
            [("g",), ("d",)],
            False,
        ),
    ],
)
def test_the_models_table_is_found(settings, places, is_sure):
    assert model_tables(settings)[1:] == (places, is_sure)


def test_a_target_column_is_no_class():
    assert model_tables({"model": {"target": "price"}, "data": {"target": "train.de"}}) is None
