"""Merging, against PEFT's own layers."""

import json
from pathlib import Path

import peft
import pytest
import torch
import transformers
from torch import nn

from tests.conversions.layers import assert_same_outputs, converted, kinds, stack
from tests.fixes.proofs import fixed, load, refused
from tests.models import save, write

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

IDS = torch.arange(12).view(2, 6)
SIZES = {"vocab_size": 20, "bos_token_id": 0, "eos_token_id": 0, "pad_token_id": 1}


def tuned(model, **options):
    torch.manual_seed(0)
    options = {"r": 2, "lora_alpha": 6, "target_modules": ["q_proj", "down_proj"], **options}
    model = peft.get_peft_model(model, peft.LoraConfig(**options))
    with torch.no_grad():
        for parameter in model.parameters():
            parameter += 0.2 * torch.randn_like(parameter) * parameter.requires_grad
    return model.eval()


def left_in(**options):
    model = tuned(stack(), **options)
    model.peft_config["default"].save_pretrained(".")
    return model


def llama(kind=transformers.LlamaForCausalLM, width=8, **options):
    sizes = {"intermediate_size": 12, "num_hidden_layers": 2, "num_attention_heads": 2}
    return kind(transformers.LlamaConfig(hidden_size=width, **sizes, **SIZES, **options))


def gpt2():
    return transformers.GPT2LMHeadModel(transformers.GPT2Config(n_embd=8, n_layer=1, n_head=2, **SIZES))


def saved(base, **options):
    base.save_pretrained("base")
    model = tuned(base, **options)
    model.save_pretrained("adapter")
    return model


def assert_merges(model, kind=transformers.AutoModelForCausalLM, unused=()):
    fixed("adapter", "base", "--merge", out="merged")
    merged, loading = kind.from_pretrained("merged", output_loading_info=True)
    assert not loading["missing_keys"] and list(loading["unexpected_keys"]) == list(unused)
    torch.testing.assert_close(merged(IDS).logits, model(IDS).logits, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(
    "options", [{}, {"use_dora": True}, {"lora_bias": True}, {"modules_to_save": ["o_proj"]}]
)
def test_layers_left_in_a_model_are_one_finding_and_are_merged(options):
    old, new = left_in(**options), stack()
    converted(old, new, "merge")
    assert_same_outputs(old, new)


def test_merged_layers_can_be_fused_at_once():
    old, new = left_in(), stack(qkv="qkv")
    converted(old, new, "merge", "fuse")
    assert_same_outputs(old, new)


def test_a_convolution_is_merged():
    old, new = (nn.Sequential(nn.Conv2d(3, 4, 3), nn.Conv2d(4, 4, 1)) for _ in range(2))
    old = tuned(old, target_modules=["0", "1"], use_dora=True)
    old.peft_config["default"].save_pretrained(".")
    converted(old, new, "merge")
    assert_same_outputs(old, new, torch.randn(1, 3, 5, 5))


def test_without_its_config_the_scale_must_be_given():
    old, new = tuned(stack()), stack()
    sides = save("old.pt", old), save("new.pt", new)
    assert "--lora-scale" in refused(*sides).alarms[-1]["fixes"][0]["title"]
    fixed(*sides, "--lora-scale", "3")
    new.load_state_dict(load("out.pt"))
    assert_same_outputs(old, new)


def test_one_of_several_adapters_is_not_picked():
    old = left_in()
    old.add_adapter("other", peft.LoraConfig(target_modules=["q_proj"]))
    sides = save("old.pt", old.base_model.model), save("new.pt", stack())
    assert set(kinds(refused(*sides))) == {None}


def test_another_learned_tensor_of_a_merged_layer_goes_only_where_allowed():
    name = "base_model.model.0.q_proj.gain"
    sides = save("old.pt", left_in().state_dict() | {name: torch.ones(8)}), save("new.pt", stack())
    assert refused(*sides).alarms[-1]["keys"] == [name]
    fixed(*sides, "--allow", name)


@pytest.mark.parametrize(
    ("base", "options"),
    [
        (llama, {"use_rslora": True}),
        (llama, {"use_dora": True}),
        (llama, {"rank_pattern": {"q_proj": 3}, "alpha_pattern": {"1.mlp.down_proj": 1}}),
        (llama, {"modules_to_save": ["lm_head", "input_layernorm"]}),
        (llama, {"target_modules": ["embed_tokens", "v_proj"], "use_dora": True}),
        (gpt2, {"target_modules": ["c_attn", "c_proj"], "bias": "all"}),
        (gpt2, {"target_modules": ["c_proj"], "use_dora": True}),
        (gpt2, {"target_modules": ["c_proj", "lm_head"]}),
        (gpt2, {"target_modules": ["wte"]}),
    ],
)
def test_an_adapter_is_merged_into_its_base(base, options):
    assert_merges(saved(base(), **options))


def test_a_new_head_comes_with_its_number_of_labels():
    llama().save_pretrained("base")
    kind = transformers.AutoModelForSequenceClassification
    model = tuned(kind.from_pretrained("base", num_labels=3), task_type="SEQ_CLS")
    model.save_pretrained("adapter")
    assert_merges(model, kind, unused=["lm_head.weight"])


def test_added_tokens_come_with_the_size_of_the_vocabulary():
    base = llama(tie_word_embeddings=True)
    base.save_pretrained("base")
    base.resize_token_embeddings(23, mean_resizing=False)
    model = tuned(base)
    model.save_pretrained("adapter", save_embedding_layers=True)
    assert_merges(model)


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"init_lora_weights": "pissa"}, "changed the base"),
        ({"alora_invocation_tokens": [3]}, "alora_invocation_tokens"),
        ({"peft_type": "ADALORA"}, "not for LoRA"),
        ({"r": 4}, "rank 4"),
        ({"lora_alpha": "much"}, "no number"),
        ({"use_dora": True}, "magnitudes"),
    ],
)
def test_an_adapter_that_is_not_understood_is_refused(change, said):
    saved(llama())
    path = Path("adapter/adapter_config.json")
    write(path, json.dumps(json.loads(path.read_text()) | change))
    assert said in refused("adapter", "base", "--merge", out="merged").alarms[0]["message"]


def test_merging_needs_an_adapter_and_its_own_base():
    saved(llama())
    llama(width=16).save_pretrained("wide")
    assert "its LoRA is" in refused("adapter", "wide", "--merge", out="merged").alarms[0]["message"]
    refused("base", "adapter", "--merge", out="merged", status=2)
    refused("adapter", "base", "--merge", "--allow", "x", out="merged", status=2)
