import pytest
import torch
from torch import nn

from tests.models import LanguageModel, save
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
