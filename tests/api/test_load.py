import argparse
import copy
import os
import pickle
import re
from pathlib import Path

import pytest
import safetensors.torch
import torch
from torch import nn

import ckptcheck
from tests.models import LanguageModel, save


def assert_same(model, state):
    torch.testing.assert_close(model.state_dict(), dict(state), rtol=0, atol=0)


def refusal(model, checkpoint, **options):
    """The error, which must have left the model as it was."""
    before = copy.deepcopy(model.state_dict())
    with pytest.raises(ckptcheck.CheckFailed) as raised:
        ckptcheck.load(model, checkpoint, **options)
    assert_same(model, before)
    return raised.value


class Varied(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = nn.BatchNorm1d(3)
        self.narrow = nn.Linear(700, 500).bfloat16()
        self.turned = nn.Parameter(torch.rand(4, 5).T)
        self.register_buffer("part", torch.rand(9)[2:8:2])
        self.register_buffer("mask", torch.rand(8) > 0.5)
        self.register_buffer("phase", torch.rand(2, dtype=torch.complex64))
        self.register_buffer("nothing", torch.ones(0, 3))
        self.norm(torch.rand(4, 3))


def as_safetensors(state):
    safetensors.torch.save_file({name: one.contiguous() for name, one in state.items()}, "old.pt")


@pytest.mark.parametrize(
    "write",
    [
        lambda state: save("old.pt", state),
        lambda state: save("old.pt", state, _use_new_zipfile_serialization=False),
        lambda state: save("old.pt", {"args": argparse.Namespace(), "state_dict": state}),
        lambda state: Path("old.pt").write_bytes(pickle.dumps(state)),
        as_safetensors,
    ],
    ids=["zip", "legacy", "wrapped", "pickle", "safetensors"],
)
def test_every_value_arrives(write):
    state, model = Varied().state_dict(), Varied()
    write(state)
    assert ckptcheck.load(model, Path("old.pt")).findings == ()
    assert_same(model, state)


def test_a_state_dict_or_a_module_is_a_checkpoint_too():
    old = Varied()
    for checkpoint in (old, old.state_dict(), {"model": old.state_dict(), "step": 4}):
        model = Varied()
        ckptcheck.load(model, checkpoint)
        assert_same(model, old.state_dict())


def test_a_missing_file_is_an_error_that_names_the_near_miss():
    save("stage1/best.pt", LanguageModel())
    error = refusal(LanguageModel(), "stage1/bset.pt")
    assert error.report.errors[0].data["suggestion"] == "stage1/best.pt"


def test_one_error_has_all_the_causes():
    error = refusal(LanguageModel(vocab=50, depth=3), save("old.pt", LanguageModel()))
    assert [finding.rule for finding in error.report.errors] == ["vocab-size", "missing-keys"]
    assert "error[vocab-size]" in str(error) and "error[missing-keys]" in str(error)


def test_nan_is_refused_on_request():
    old = LanguageModel()
    old.lm_head.bias.data[3] = torch.nan
    assert refusal(LanguageModel(), save("old.pt", old), values=True).report.errors[0].rule == "bad-values"


def test_renamings_are_applied_only_on_request():
    old, model = LanguageModel(), LanguageModel(stack="blocks")
    save("old.pt", nn.DataParallel(old))
    assert "rename=True" in str(refusal(model, "old.pt"))
    ckptcheck.load(model, "old.pt", rename=True)
    assert_same(model, {name.replace("layers", "blocks"): one for name, one in old.state_dict().items()})


def test_the_advice_to_allow_can_be_pasted():
    old, model = LanguageModel(), LanguageModel(depth=4)
    advice = re.search(r"pass (allow=.*)", str(refusal(model, old)))[1]
    assert eval(f"ckptcheck.load(model, old, {advice})")
    assert torch.equal(model.lm_head.weight, old.lm_head.weight)


def test_an_allowed_head_of_another_size_keeps_its_start():
    old, model = (nn.Sequential(nn.Linear(3, 3), nn.Linear(3, classes)) for classes in (2, 5))
    expected = {**old.state_dict(), **copy.deepcopy(model[1].state_dict(prefix="1."))}
    report = ckptcheck.load(model, save("old.pt", old), allow="1.*")
    assert_same(model, expected)
    assert "2 of the model's 4 tensors loaded" in report.checked


def test_one_of_a_tied_pair_fills_both():
    old, model = LanguageModel(), LanguageModel()
    for one in (old, model):
        one.lm_head.weight = one.embed_tokens.weight
    safetensors.torch.save_model(old, "old.safetensors")
    ckptcheck.load(model, "old.safetensors")
    assert_same(model, old.state_dict())


def test_lazy_layers_take_their_shape_from_the_checkpoint():
    old, model = nn.Linear(3, 2), nn.LazyLinear(2)
    ckptcheck.load(model, save("old.pt", old))
    assert_same(model, old.state_dict())


def test_the_meta_device_on_either_side_is_not_a_load():
    for model, old in (
        (nn.Linear(3, 2, device=device), nn.Linear(3, 2, device=other))
        for device, other in (("meta", "cpu"), ("cpu", "meta"))
    ):
        with pytest.raises(ckptcheck.CheckFailed, match="meta"):
            ckptcheck.load(model, save("old.pt", old))


class Stateful(nn.Linear):
    extra = None

    def get_extra_state(self):
        return {"extra": self.extra}

    def set_extra_state(self, state):
        self.extra = state["extra"]


def test_extra_state_is_loaded_and_missed():
    old, model = Stateful(2, 2), Stateful(2, 2)
    old.extra = [1, 2]
    ckptcheck.load(model, save("old.pt", old))
    assert model.extra == [1, 2]
    with pytest.raises(ckptcheck.CheckFailed, match="lacks _extra_state"):
        ckptcheck.load(model, nn.Linear(2, 2))
    assert ckptcheck.load(model, nn.Linear(2, 2), allow="_extra_state")


def test_a_file_that_would_run_code_is_refused_unrun():
    class Trap:
        def __reduce__(self):
            return os.system, ("touch ran",)

    save("old.pt", {"model": LanguageModel().state_dict(), "note": Trap()})
    assert refusal(LanguageModel(), "old.pt").report.errors[0].rule == "unsafe-pickle"
    assert not Path("ran").exists()
