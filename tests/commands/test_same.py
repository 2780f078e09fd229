"""`same` by numbers, on copies that torch makes."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import save_file

import ckptcheck
from ckptcheck.formats.checkpoints import fingerprints, numbers
from tests.support import ask, imports_of, invoke


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.fixture(params=["in one block", "in many blocks"])
def _blocks(request, monkeypatch):
    if request.param == "in many blocks":
        fingerprints._weights()
        monkeypatch.setattr(numbers, "SCATTERED_BLOCK_ELEMENTS", 50)
        boxes = numbers.boxes
        monkeypatch.setattr(numbers, "boxes", lambda shape, most: boxes(shape, min(most, 21)))


def layers(name="layers.{}.fc", depth=3):
    weights = {f"{name.format(n)}.weight": torch.randn(6, 6) for n in range(depth)}
    return weights | {f"{name.format(n)}.bias": torch.zeros(6) for n in range(depth)}


def renamed(weights, *edits):
    for was, now in edits:
        weights = {name.replace(was, now): tensor for name, tensor in weights.items()}
    return weights


def same(old, new, *flags):
    torch.save(old, "old.pt")
    save_file({name: tensor.contiguous().clone() for name, tensor in new.items()}, "new.safetensors")
    return ask("same", "old.pt", "new.safetensors", *flags)


def folder(name, weights, **settings):
    Path(name).mkdir()
    save_file({key: tensor.contiguous() for key, tensor in weights.items()}, f"{name}/model.safetensors")
    config = {"model_type": "llama", "architectures": ["LlamaForCausalLM"], "hidden_size": 6}
    Path(name, "config.json").write_text(json.dumps(config | {"hidden_act": "silu"} | settings))
    return name


def pairs(answer):
    return {(" ".join(p["old"]), " ".join(p["new"])): p["how"] for p in answer["tensors"]}


@pytest.mark.usefixtures("_blocks")
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16, torch.float64], ids=str)
def test_numbers_are_followed_through_every_layout_and_cast(dtype):
    shapes = {"flat": (4, 6), "square": (8, 8), "rows": (12, 5), "columns": (5, 12), "kernel": (4, 3, 2, 5)}
    shapes |= {"qkv.weight": (24, 7), "qkv.bias": (24,), "gate": (9, 11), "up": (9, 11), "gain": (13,)}
    shapes |= {"e0": (10, 14), "e1": (10, 14), "a": (17,), "b": (19,), "plain": (3, 3)}
    old = {name: torch.randn(shape) for name, shape in shapes.items()}
    old["rows"][[2, 7]] = 0
    new = {
        "flat2": old["flat"].view(4, 6, 1, 1),
        "square2": old["square"].T,
        "rows2": old["rows"][torch.randperm(12)],
        "columns2": old["columns"][:, torch.randperm(12)],
        "kernel2": old["kernel"].permute(2, 3, 1, 0),
        "gain2": old["gain"].flip(0),
        "gate_up": torch.cat([old["gate"], old["up"]]).T,
        "experts": torch.stack([old["e0"].T, old["e1"].T]),
        "ba": torch.cat([old["b"], old["a"]]),
        "plain2": old["plain"],
    }
    for at, part in enumerate("qkv"):
        new[f"{part}.weight"] = old["qkv.weight"].view(2, 3, 4, 7)[:, at].reshape(8, 7)
        new[f"{part}.bias"] = old["qkv.bias"].view(2, 3, 4)[:, at].reshape(8)
    answer = same(old, {name: tensor.to(dtype) for name, tensor in new.items()})
    assert pairs(answer) == {
        ("flat", "flat2"): "reshaped",
        ("square", "square2"): "transposed",
        ("rows", "rows2"): "permuted",
        ("columns", "columns2"): "permuted",
        ("kernel", "kernel2"): "transposed",
        ("gain", "gain2"): "permuted",
        ("gate up", "gate_up"): "fused",
        ("e0 e1", "experts"): "fused",
        ("b a", "ba"): "fused",
        ("qkv.weight", "q.weight k.weight v.weight"): "split",
        ("qkv.bias", "q.bias k.bias v.bias"): "split",
        ("plain", "plain2"): "equal" if dtype == torch.float32 else "cast",
    }
    answer.assert_clean()
    assert not answer["complete"]


@pytest.mark.usefixtures("_blocks")
@pytest.mark.parametrize("layout", [lambda t: t, lambda t: t.T, lambda t: t.flip(0)])
def test_one_changed_value_is_found_though_every_fingerprint_agrees(layout, monkeypatch):
    old = torch.randn(9, 12)
    new = old.clone()
    new[-1, -1] = torch.nextafter(new[-1, -1], torch.tensor(9.0))
    bits = fingerprints.bits
    monkeypatch.setattr(fingerprints, "bits", lambda values, _precision: bits(values, "bfloat16"))
    assert same({"a": old}, {"b": layout(old)}).status == 0
    assert same({"a": old}, {"b": layout(new)}).status == 1


def test_a_renaming_is_complete_and_names_choose_between_equal_tensors():
    old = layers(depth=12)
    answer = same(old, dict(reversed(renamed(old, ("layers", "h"), ("fc", "dense")).items())))
    answer.assert_clean()
    assert answer["complete"]
    assert pairs(answer)["layers.10.fc.bias", "h.10.dense.bias"] == "equal"
    assert (
        "layers.{0-11}.fc.bias    h.{0-11}.dense.bias    equal"
        in invoke("same", "old.pt", "new.safetensors").output
    )


def test_zero_biases_follow_their_weights_through_a_split():
    old = {"qkv.weight": torch.randn(12, 4), "qkv.bias": torch.zeros(12), "o.weight": torch.randn(4, 4)}
    new = {f"{part}.weight": rows for part, rows in zip("qkv", old["qkv.weight"].chunk(3), strict=True)}
    new |= {"out.weight": old["o.weight"]} | {
        f"{part}.bias": torch.zeros(4) for part in ("q", "k", "v", "out")
    }
    found = pairs(same(old | {"o.bias": torch.zeros(4)}, new))
    assert (found["qkv.bias", "q.bias k.bias v.bias"], found["o.bias", "out.bias"]) == ("split", "equal")


def test_changed_lost_and_new_tensors_are_errors_until_allowed():
    old = layers()
    new = renamed(old, ("layers", "h"))
    new["h.1.fc.weight"] = new["h.1.fc.weight"] * 1.25
    new["head.weight"] = torch.randn(2, 6)
    del new["h.2.fc.bias"]
    answer = same(old, new)
    assert {f["data"]["state"]: f["keys"] for f in answer.of("error")} == {
        "changed": ["layers.1.fc.weight", "h.1.fc.weight"],
        "lost": ["layers.2.fc.bias"],
        "new": ["head.weight"],
    }
    assert "by 20% of its norm" in answer.alarms[0]["evidence"][0]
    same(old, new, "--allow", "h.1.*", "--allow", "head.*", "--allow", "layers.2.fc.bias").assert_clean()


def test_a_cast_that_overflows_is_a_change():
    old = torch.tensor([1.5, 1e6])
    assert pairs(same({"w": old}, {"w": old.half()})) == {("w", "w"): "changed"}


@pytest.mark.parametrize("prefix", ["layers", "h"])
def test_swapped_layers_are_an_error_under_any_names(prefix):
    old = layers(depth=4)
    new = renamed(old, (".1.", ".x."), (".2.", ".1."), (".x.", ".2."), ("layers", prefix))
    assert same(old, new).only("values-moved")["data"] == {"state": "misplaced"}


def test_swapped_modules_are_an_error_through_a_renaming():
    old = layers("layers.{}.k") | layers("layers.{}.v")
    new = renamed(old, (".k.", ".x."), (".v.", ".k."), (".x.", ".v."), ("layers", "h"))
    assert same(old, new).only("values-moved")["data"] == {"state": "misplaced"}


def test_children_that_all_shift_along_are_only_renamed():
    old = layers("net.{}", 4)
    same(old, renamed(old, *((f".{n}.", f".{n + 1}.") for n in (3, 2, 1, 0)))).assert_clean()


def test_ties_and_constant_buffers_need_no_partner():
    table = torch.randn(9, 4)
    old = {"embed.weight": table, "lm_head.weight": table, "h.0.attn.bias": torch.ones(1, 1, 5, 5).tril()}
    same(old | {"position_ids": torch.arange(5)}, {"wte.weight": table}).assert_clean()
    same({"wte.weight": table}, old).assert_clean()
    untied = folder("untied", {"embed.weight": table}, tie_word_embeddings=False)
    torch.save(old, "old.pt")
    assert ask("same", "old.pt", untied).only("values-moved")["keys"] == ["lm_head.weight"]


def test_a_repeated_layer_is_no_tie_and_a_bias_is_no_mask():
    old = layers()
    assert same(old, old | {"layers.3.fc.weight": old["layers.2.fc.weight"]}).status == 1
    assert same(old | {"c_attn.bias": torch.zeros(7)}, old).status == 1


def test_another_layout_is_an_error_only_under_the_same_name_and_config():
    old = layers()
    new = old | {"layers.1.fc.weight": old["layers.1.fc.weight"].T}
    found = ask("same", folder("old", old), folder("new", new)).only("values-moved")
    assert (found["keys"], found["data"]) == (["layers.1.fc.weight"], {"state": "layout"})
    other = ask("same", "old", folder("other", new, model_type="gpt2"))
    assert (other.status, other["complete"]) == (0, False)


def test_equal_numbers_under_another_activation_are_not_a_complete_answer():
    weights = layers()
    answer = ask("same", folder("old", weights), folder("new", weights, hidden_act="relu"))
    assert answer.skips("hidden_act (silu, now relu)")
    assert not answer["complete"]
    assert ask("same", "old", folder("cast", weights, dtype="bfloat16"))["complete"]


def test_a_file_compared_with_itself_proves_nothing():
    torch.save(layers(), "old.pt")
    assert not ask("same", "old.pt", "./old.pt")["complete"]


def test_values_that_cannot_be_read_are_a_gap_and_not_a_loss():
    weights = layers()
    answer = same(weights | {"table": torch.eye(5).to_sparse()}, weights | {"table": torch.eye(5)})
    answer.assert_clean()
    assert answer.skips("the values of table")
    assert not answer["complete"]


def test_scalars_empty_tensors_and_nan_are_kept():
    old = {"step": torch.tensor(3), "none": torch.empty(0, 4), "odd": torch.tensor([torch.nan, 1.0])}
    old |= {"flags": torch.tensor([True, False]), "wave": torch.randn(3, dtype=torch.complex64)}
    assert set(pairs(same(old, {f"m.{name}": tensor for name, tensor in old.items()})).values()) == {"equal"}


def test_the_function_and_the_gate_ask_the_same_question():
    old = layers()
    same(old, old | {"extra": torch.randn(3)})
    assert ckptcheck.same("old.pt", "new.safetensors").errors[0].keys == ("extra",)
    assert ckptcheck.same(Path("old.pt"), "new.safetensors", allow="extra")
    Path("ckptcheck.toml").write_text('[[same]]\nold = "old.pt"\nnew = "new.safetensors"\n')
    assert ask("check").rules == ["values-moved"]


def test_it_imports_no_torch():
    np.savez("old.npz", a=np.arange(6.0))
    np.savez_compressed("new.npz", b=np.arange(6.0))
    assert " torch\n" not in imports_of("same", "old.npz", "new.npz")
