import json

import pytest
import torch
from torch import nn

from tests.models import LanguageModel, save, write
from tests.support import ask


def changed(change):
    return {name: change(tensor) for name, tensor in LanguageModel().state_dict().items()}


@pytest.mark.parametrize(
    "weights",
    [
        changed(lambda tensor: torch.empty(0)),
        changed(lambda tensor: torch.empty(0) if tensor.ndim > 1 else tensor),
        changed(torch.flatten),
        {"_fsdp_wrapped_module._flat_param": torch.zeros(90)},
        {"encoder.flat_param_0": torch.zeros(90), "head.weight": torch.zeros(3, 4)},
    ],
)
def test_a_part_is_one_finding_on_either_side(weights):
    part, whole = save("part.pt", weights), save("whole.pt", LanguageModel())
    ask("diff", part, whole).only("partial-checkpoint")
    ask("diff", whole, part).only("partial-checkpoint")


def test_meta_tensors_describe_a_target_but_cannot_be_loaded():
    meta, whole = save("meta.pt", LanguageModel().to("meta")), save("whole.pt", LanguageModel())
    with pytest.raises(RuntimeError, match="meta tensor"):
        LanguageModel().load_state_dict(torch.load(meta))
    ask("diff", meta, whole).only("partial-checkpoint")
    ask("diff", whole, meta).assert_clean()


@pytest.mark.parametrize(
    "model",
    [
        nn.Sequential(nn.LayerNorm(4), nn.LayerNorm(6)),
        nn.Sequential(nn.LazyLinear(4), nn.LazyLinear(4)),
        {"a.weight": torch.zeros(3, 3), "a.bias": torch.empty(0), "a._extra_state": torch.empty(0)},
        {"a.weight": torch.zeros(0, 3), "b.weight": torch.zeros(0, 3)},
    ],
)
def test_vectors_and_empty_tensors_can_be_healthy(model):
    ask("inspect", save("model.pt", model)).assert_clean()


@pytest.mark.parametrize("name", ["consolidated.0{}.pth", "mp_rank_0{}/model_optim_rng.pt"])
def test_a_rank_in_the_name_counts_only_beside_another_rank(name):
    ask("inspect", save(name.format(0), LanguageModel())).assert_clean()
    save(name.format(1), LanguageModel())
    assert ask("inspect", name.format(0)).only("partial-checkpoint")["severity"] == "warning"


def small_llama(sliced=()):
    config = {"model_type": "llama", "vocab_size": 64, "hidden_size": 32, "num_hidden_layers": 2}
    write("model/config.json", json.dumps(config))
    weights = {"model.embed_tokens.weight": torch.zeros(64, 32), "model.norm.weight": torch.zeros(32)}
    for layer in range(2):
        weights[f"model.layers.{layer}.mlp.up_proj.weight"] = torch.zeros(96, 32)
        weights[f"model.layers.{layer}.self_attn.q_norm.weight"] = torch.zeros(4)
    weights |= {name: torch.zeros(length) for name, length in dict(sliced).items()}
    save("model/pytorch_model.bin", weights)
    return "model"


@pytest.mark.parametrize(
    "sliced",
    [
        {"model.embed_tokens.weight": 64},
        {"model.layers.1.mlp.up_proj.weight": 50},
        {"model.layers.0.mlp.up_proj.weight": 1536, "model.layers.1.mlp.up_proj.weight": 1536},
    ],
)
def test_a_flat_slice_where_a_table_belongs_is_a_part(sliced):
    model = small_llama(sliced)
    for question in (["inspect", model], ["diff", model, model], ["fix", model, model, "-o", "out"]):
        assert ask(*question).only("partial-checkpoint")["keys"] == list(sliced)


def test_norms_and_slopes_beside_tables_are_no_slices():
    assert ask("inspect", small_llama())["findings"] == []
    blocks = nn.Sequential(*(nn.Sequential(nn.Linear(4, 6), nn.PReLU(), nn.LayerNorm(3)) for _ in range(2)))
    ask("inspect", save("blocks.pt", blocks)).assert_clean()
