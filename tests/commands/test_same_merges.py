"""`same --base`, on merges that PEFT makes."""

import peft
import pytest
import torch

from tests.commands.test_same_outputs import _in_this_process, llama, quick, saved  # noqa: F401
from tests.support import ask

QUESTION = ("same", "adapter", "merged", "--base", "base")


def trained(dtype=torch.float32, size=0.1, **settings):
    base = llama().to(dtype)
    saved(base, "base")
    config = {"r": 2, "lora_alpha": 4, "target_modules": ["q_proj", "down_proj"]} | settings
    model = peft.get_peft_model(base, peft.LoraConfig(**config))
    for parameter in model.parameters():
        if parameter.requires_grad:
            parameter.data += size * torch.randn_like(parameter)
    saved(model, "adapter")
    return model


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize(
    "settings", [{}, {"use_dora": True}, {"use_rslora": True, "modules_to_save": ["norm"]}]
)
def test_what_peft_merges_is_merged(dtype, settings):
    saved(trained(dtype, **settings).merge_and_unload(), "merged")
    answer = ask(*QUESTION)
    answer.assert_clean()
    assert answer["complete"]
    assert sum(pair["how"] == "merged" for pair in answer["tensors"]) == 6


@pytest.mark.parametrize(("dtype", "size"), [(torch.float32, 0.1), (torch.bfloat16, 0.005)], ids=str)
def test_a_merge_that_was_left_out_is_found_however_small_the_update(dtype, size):
    saved(trained(dtype, size).unload(), "merged")
    found = ask(*QUESTION).only("values-moved")
    assert "6 tensors are still the base's" in found["message"]


def test_a_merge_at_another_scale_is_given_its_scale():
    model = trained()
    for module in model.modules():
        if isinstance(module, peft.tuners.lora.LoraLayer):
            module.scale_layer(0.5)
    saved(model.merge_and_unload(), "merged")
    assert "holds 0.5 times the update" in ask(*QUESTION).only("values-moved")["evidence"][0]


@quick
def test_the_unmerged_adapter_gives_the_outputs_to_compare_with():
    model = trained()
    saved(llama(), "merged")
    assert ask(*QUESTION, "--outputs").rules == ["outputs-differ", "values-moved"]
    saved(model.merge_and_unload().to(torch.bfloat16), "merged")
    answer = ask(*QUESTION, "--outputs")
    answer.assert_clean()
    assert answer["complete"]


def test_an_adapter_and_a_base_need_each_other():
    trained()
    assert "--base" in ask("same", "adapter", "base")["reason"]
    assert "is for an adapter" in ask("same", "base", "base", "--base", "base")["reason"]
