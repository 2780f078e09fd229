import collections
import os

import pytest
import torch
from torch import nn

from tests.fixes.proofs import Speaker, assert_same, fixed, load, prefixed, refused
from tests.models import LanguageModel, save, write


class Stateful(nn.Linear):
    def get_extra_state(self):
        return {"seen": 3}

    def set_extra_state(self, state):
        self.seen = state["seen"]


def test_module_versions_and_extra_state_follow_their_modules():
    def build():
        return nn.Sequential(Stateful(4, 6), nn.ReLU(), nn.BatchNorm1d(6))

    old, new = build(), build()
    fixed(save("old.pt", nn.DataParallel(old)), save("new.pt", new))

    copy = load("out.pt")
    new.load_state_dict(copy, strict=True)
    assert copy._metadata == old.state_dict()._metadata
    assert new[0].seen == 3 and torch.equal(new[0].weight, old[0].weight)


def test_a_prefix_can_be_added():
    model = Speaker()
    fixed(save("old.pt", model), save("new.pt", nn.DataParallel(Speaker())))
    assert_same(load("out.pt"), prefixed(model.state_dict()))
    assert load("out.pt")._metadata["module.norm"] == {"version": 2}


@pytest.mark.parametrize(
    "patterns", [("a=x", "b=y"), ("net.a.*=net.x.*", "*.b.*=*.y.*"), ("a=t", "b=y", "t=x")]
)
def test_rename_settles_what_shapes_cannot(patterns):
    a, b = torch.randn(3, 3), torch.randn(3, 3)
    old = save("old.pt", {"net.a.weight": a, "net.b.weight": b})
    new = save("new.pt", {"net.y.weight": a, "net.x.weight": a + 1})
    fixed(old, new, *(word for pattern in patterns for word in ("--rename", pattern)))
    assert_same(load("out.pt"), {"net.x.weight": a, "net.y.weight": b})


def test_two_tensors_cannot_be_given_one_name():
    old = save("old.pt", {"a.weight": torch.ones(2), "b.weight": torch.ones(2)})
    assert "the same name" in refused(old, old, "--rename", "a=b", status=2)["reason"]


def test_unexpected_tensors_are_dropped_with_their_bytes():
    model = Speaker()
    old = save("old.pt", {**model.state_dict(), "probe.weight": torch.ones(100_000)})
    answer = fixed(old, save("new.pt", Speaker()))

    assert_same(load("out.pt"), model.state_dict())
    assert os.path.getsize("out.pt") < 20_000 and answer["findings"][0]["data"]["lossy"]


def test_allowed_tensors_get_a_sound_and_repeatable_start():
    model, wanted = LanguageModel(depth=2).half(), LanguageModel(depth=3)
    arguments = save("old.pt", model), save("new.pt", wanted), "--allow", "layers.2.*"
    fixed(*arguments)
    fixed(*arguments, out="again.pt")

    copy = load("out.pt")
    wanted.load_state_dict(copy, strict=True)
    assert_same(copy, load("again.pt"))
    assert {tensor.dtype for tensor in copy.values()} == {torch.float16}
    assert copy["layers.2.norm.weight"].eq(1).all() and not copy["layers.2.up.bias"].any()
    assert 0.01 < copy["layers.2.up.weight"].std() < 0.03
    assert torch.equal(copy["layers.1.up.weight"], model.layers[1].up.weight)


def test_a_fresh_head_never_overwrites_the_table_that_it_is_tied_to():
    model = Speaker(tied=True)
    fixed(save("old.pt", model), save("new.pt", Speaker(tied=True)), "--allow", "lm_head.*")
    assert torch.equal(load("out.pt")["lm_head.weight"], model.embed_tokens.weight)


def test_a_tie_that_the_file_stores_once_is_stored_under_both_names():
    model = Speaker(tied=True)
    once = {name: tensor for name, tensor in model.state_dict().items() if name != "lm_head.weight"}
    fixed(save("old.pt", once), save("new.pt", model))
    assert torch.equal(load("out.pt")["lm_head.weight"], model.embed_tokens.weight)


@pytest.mark.parametrize(
    ("target", "flags", "rule"),
    [
        (LanguageModel(dim=12), (), "shape-mismatch"),
        (LanguageModel(depth=3), (), "missing-keys"),
        (LanguageModel(), ("--allow", "*"), "nothing-loads"),
        (nn.Conv2d(3, 5, 3), (), "nothing-loads"),
    ],
)
def test_what_would_need_a_guess_is_refused(target, flags, rule):
    refused(save("old.pt", LanguageModel()), save("new.pt", target), *flags).only(rule)


@pytest.mark.parametrize(
    ("values", "dtype", "lossy"),
    [
        (torch.tensor([0.1, 3e4]), "float16", True),
        (torch.tensor([0.1, -torch.inf]), "bfloat16", True),
        (torch.tensor([0.1, 2]).half(), "float32", False),
        (torch.tensor([7.0, -2]), "int64", False),
        (torch.tensor([7, 200]), "uint8", False),
    ],
)
def test_a_cast_gives_what_torch_gives(values, dtype, lossy):
    spec = write("model.yaml", f"tensors: {{a.weight: {{shape: [2], dtype: {dtype}}}}}")
    answer = fixed(save("old.pt", {"a.weight": values}), spec)
    assert_same(load("out.pt"), {"a.weight": values.to(getattr(torch, dtype))})
    assert answer["findings"][0]["data"]["lossy"] == lossy


@pytest.mark.parametrize(
    ("value", "dtype"), [(7e4, "float16"), (0.5, "int64"), (300, "uint8"), (1e3, "float8_e4m3fn")]
)
def test_a_cast_that_would_change_a_value_is_refused(value, dtype):
    spec = write("model.yaml", f"tensors: {{a.weight: {{shape: [2], dtype: {dtype}}}}}")
    refused(save("old.pt", {"a.weight": torch.tensor([1, value])}), spec).only("bad-values")


def test_sparse_and_quantized_tensors_are_renamed_as_they_are():
    weights = collections.OrderedDict(
        {
            "a.weight": torch.eye(3).to_sparse(),
            "b.weight": torch.quantize_per_tensor(torch.ones(2, 5), 0.1, 0, torch.qint8),
        }
    )
    arguments = save("old.pt", prefixed(weights)), save("new.pt", weights)
    fixed(*arguments)

    copy = load("out.pt")
    assert torch.equal(copy["a.weight"].to_dense(), torch.eye(3)) and torch.equal(
        copy["b.weight"], weights["b.weight"]
    )
    assert "stored as sparse" in refused(*arguments, out="out.safetensors", status=2)["reason"]
