"""Transposes, reshapes, splits and fusions keep a model's outputs, and can be undone."""

import json

import pytest
import torch
from safetensors.torch import load_file
from torch import nn

from tests.conversions.layers import Conv1D, Pointwise, X, assert_same_outputs, converted, kinds, stack
from tests.fixes.proofs import fixed, load, paste, prefixed, refused
from tests.models import save, write
from tests.support import ask, imports_of, spawn


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize(
    ("one", "other", "there", "back"),
    [
        ({}, {"dense": Conv1D}, ["transpose"], ["transpose"]),
        ({"dense": Pointwise}, {}, ["reshape"], ["reshape"]),
        ({"qkv": "qkv_proj"}, {}, ["split"], ["fuse"]),
        ({"qkv": "Wqkv", "kv": 4, "gate_up": True}, {"kv": 4}, ["split"], ["fuse"]),
        ({"qkv": "c_attn", "dense": Conv1D}, {}, ["transpose", "split"], ["fuse", "transpose"]),
    ],
)
def test_outputs_are_kept_and_the_way_back_gives_the_same_numbers(one, other, there, back):
    old, new = stack(**one), stack(**other)
    converted(old, new, *there)
    assert_same_outputs(old, new)
    again = converted(new, stack(**one), *back, path="between.pt")
    torch.testing.assert_close(dict(again), dict(old.state_dict()), rtol=0, atol=0)


def test_a_conversion_combines_with_a_renaming():
    old, new = stack(), stack(qkv="qkv")
    converted(prefixed(old.state_dict()), new, None, "fuse")
    assert_same_outputs(old, new)


def test_torch_s_own_attention_is_split():
    old = nn.MultiheadAttention(8, 2)
    new = nn.ModuleDict({name: nn.Linear(8, 8) for name in ("q_proj", "k_proj", "v_proj", "out_proj")})
    assert torch.equal(converted(old, new, "split")["k_proj.weight"], old.in_proj_weight[8:16])


def test_tensors_of_many_blocks_are_converted_in_half_precision():
    fused = torch.randn(700, 1500).bfloat16()
    parts = {f"attn.{name}.weight": torch.zeros(500, 700) for name in "qkv"}
    fixed(save("old.pt", {"attn.c_attn.weight": fused}), save("new.pt", parts), out="out.safetensors")
    assert torch.equal(torch.cat([load_file("out.safetensors")[name] for name in parts]), fused.T)
    fixed("out.safetensors", "old.pt", out="back.pt")
    assert torch.equal(load("back.pt")["attn.c_attn.weight"], fused)


def test_the_assumption_is_stated_by_diff_and_by_fix():
    sides = save("old.pt", stack(qkv="qkv")), save("new.pt", stack())
    (note,) = [each for each in fixed(*sides)["findings"] if "conversion" in each["data"]]
    for finding in (ask("diff", *sides).only("renamed-keys"), note):
        assert "does not interleave" in finding["effect"] and len(finding["data"]["assumptions"]) == 1
    assert "ckptcheck same old.pt out.pt --outputs, with --old-model" in note["fixes"][0]["title"]


@pytest.mark.parametrize("name", ["query_key_value", "linear_qkv", "mixer"])
def test_a_layer_is_not_split_for_its_shape_alone(name):
    assert set(kinds(refused(save("old.pt", stack(qkv=name)), save("new.pt", stack())))) == {None}


def test_a_family_that_interleaves_its_heads_is_not_split():
    old = {"model": stack(qkv="qkv_proj").state_dict(), "config": {"model_type": "codegen"}}
    assert set(kinds(refused(save("old.pt", old), save("new.pt", stack())))) == {None}


def test_a_split_does_not_drop_the_layer_s_bias():
    new = {name: value for name, value in stack().state_dict().items() if not name.endswith("_proj.bias")}
    old = {name: value for name, value in stack(qkv="qkv").state_dict().items() if "_proj.bias" not in name}
    assert "0.qkv.bias" in refused(save("old.pt", old), save("new.pt", new)).alarms[-1]["keys"]


def test_a_layer_with_its_sizes_swapped_is_no_transpose():
    assert set(kinds(refused(save("old.pt", nn.Linear(3, 5)), save("new.pt", nn.Linear(5, 3))))) == {None}


def test_a_square_matrix_among_layers_of_both_kinds_is_not_guessed():
    new = stack(dense=Conv1D)
    new[0].down_proj = nn.Linear(10, 8)
    answer = refused(save("old.pt", stack()), save("new.pt", new))
    assert "0.o_proj.weight" in answer.alarms[-1]["keys"] and "square" in answer.alarms[-1]["message"]


def with_optimizer(model):
    optimizer = torch.optim.Adam(model.parameters())
    model(X).square().mean().backward()
    optimizer.step()
    return {"model": model.state_dict(), "optimizer": optimizer.state_dict()}


def test_moments_are_transposed_with_their_weights():
    old, new = with_optimizer(stack()), stack(dense=Conv1D)
    fixed(save("old.pt", old), save("new.pt", new))
    state = load("out.pt")["optimizer"]["state"]
    for key, parameter in enumerate(new.parameters()):
        was = old["optimizer"]["state"][key]["exp_avg"]
        assert torch.equal(state[key]["exp_avg"], was.T if parameter.ndim == 2 else was)


def test_an_optimizer_for_other_parameters_is_removed_or_stops_a_resume():
    sides = save("old.pt", with_optimizer(stack(qkv="qkv"))), save("new.pt", stack())
    assert "resume-state" in refused(*sides, "--resume").rules
    notes = [each["message"] for each in fixed(*sides)["findings"] if each["data"].get("lossy")]
    assert "optimizer" not in load("out.pt") and "remove optimizer" in notes[0]


def test_each_sub_model_that_fits_has_its_command():
    parts = {"module.encoder_q": stack(), "module.encoder_k": stack()}
    weights = {f"{part}.{n}": t for part, model in parts.items() for n, t in model.state_dict().items()}
    answer = ask("diff", save("moco.pt", weights | {"module.queue": torch.ones(4)}), save("new.pt", stack()))
    finding = answer.only("renamed-keys")
    assert "2 models" in finding["message"]
    for (part, model), fix in zip(parts.items(), finding["fixes"][:2], strict=True):
        out = paste(fix | {"command": f"{fix['command']} --force"})
        assert part in fix["title"]
        torch.testing.assert_close(dict(load(out)), dict(model.state_dict()), rtol=0, atol=0)


def test_recognising_needs_no_numpy_and_a_healthy_diff_no_conversions():
    old = save("old.pt", stack(qkv="qkv"))
    write("new.json", json.dumps({"tensors": {n: list(t.shape) for n, t in stack().state_dict().items()}}))
    done = spawn("diff", old, "new.json", env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert "ckptcheck fix" in done.stdout and "numpy" not in done.stderr
    assert "conver" not in imports_of("diff", old, old)
