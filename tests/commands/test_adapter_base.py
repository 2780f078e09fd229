import shutil

import pytest
import torch
from safetensors.torch import load_file, save_file

from tests.support import ROOT, ask


def other_base(change):
    shutil.copytree(ROOT / "fixtures/chat", "chat")
    shutil.copytree("chat/base", "other")
    weights = load_file("chat/base/model.safetensors")
    save_file({name: change(value) for name, value in weights.items()}, "other/model.safetensors")


@pytest.mark.parametrize("target", [["other"], ["chat/base/tokenizer.json", "--base", "other"]])
def test_a_base_with_other_weights_than_the_adapter_names_is_a_warning(target):
    other_base(lambda value: value + 1)
    finding = ask("diff", "chat/adapter", *target, "--values").only("values-moved")
    assert finding["severity"] == "warning" and "other has other values in 21 of 21" in finding["message"]
    assert "values-moved" not in ask("diff", "chat/adapter", *target).rules


def test_a_cast_of_the_adapters_own_base_is_the_same_base():
    other_base(lambda value: value.to(torch.bfloat16))
    answer = ask("diff", "chat/adapter", "other", "--values")
    assert answer.rules == [] and any("the values of other against" in line for line in answer["checked"])
