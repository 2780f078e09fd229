import argparse
import json
import os
import pickle

import numpy as np
import pytest
import torch
from torch import nn

from ckptcheck.fixes import values
from tests.fixes.proofs import (
    GROWN,
    OLD,
    SHUFFLED,
    Speaker,
    assert_follows,
    assert_same,
    fixed,
    load,
    offered,
    paste,
    prefixed,
    refused,
    set_up,
    trained,
)
from tests.models import copy_fixtures, save, write, write_vocabulary
from tests.support import ask


@pytest.mark.parametrize("tied", [False, True])
def test_after_a_reordering_the_same_text_gets_the_same_logits(tied):
    old, new = Speaker(tied=tied).eval(), Speaker(tied=tied).eval()
    answer = fixed(set_up(old, SHUFFLED), "new")

    weights = load("out.pt")
    new.load_state_dict(weights, strict=True)
    ids = torch.tensor([SHUFFLED.index(token) for token in OLD])
    assert torch.allclose(old(torch.arange(len(OLD))), new(ids)[:, ids], atol=1e-6)
    assert (weights["lm_head.weight"].data_ptr() == weights["embed_tokens.weight"].data_ptr()) == tied
    assert not any(finding["data"]["lossy"] for finding in answer["findings"])


def test_new_tokens_start_from_the_mean_and_never_top_the_old_logits():
    old, new = Speaker().eval(), Speaker(len(GROWN)).eval()
    answer = fixed(set_up(old, GROWN), "new")

    new.load_state_dict(load("out.pt"), strict=True)
    assert_follows(old.lm_head.bias, new.lm_head.bias)
    assert torch.allclose(new.embed_tokens.weight[2], old.embed_tokens.weight.mean(0), atol=1e-6)
    logits = new(torch.arange(len(GROWN)))
    assert not set(logits.argmax(1).tolist()) & set(range(2, 8))
    assert "2 rows dropped, 6 rows start untrained" in answer["findings"][0]["message"]


def test_a_new_token_can_start_from_the_pieces_that_spell_it():
    model = Speaker()
    fixed(set_up(model, [*OLD, "w1w20", "zzz"]), "new", "--init", "pieces")

    old, new = model.embed_tokens.weight, load("out.pt")["embed_tokens.weight"]
    assert torch.allclose(new[-2], old[[OLD.index("w1"), OLD.index("w20")]].mean(0), atol=1e-6)
    assert torch.allclose(new[-1], old.mean(0), atol=1e-6)


def test_weight_norm_does_not_stretch_a_new_row():
    directions = nn.functional.normalize(torch.randn(37, 8))
    head = {"lm_head.weight_g": torch.full((37, 1), 3.0), "lm_head.weight_v": directions}
    fixed(set_up({"embed_tokens.weight": torch.randn(37, 8), **head}, GROWN), "new")

    new = load("out.pt")
    row = new["lm_head.weight_g"][2] * nn.functional.normalize(new["lm_head.weight_v"])[2]
    assert torch.allclose(row, 3 * directions.mean(0), atol=1e-5)


def test_spare_rows_keep_nothing_of_tokens_that_are_gone():
    table = torch.randn(37, 8)
    model = set_up({"table": table}, ["w3", "w1"])
    spec = write("new/model.yaml", "sizes: {v: {vocab: vocab.json, plus: 35}}\ntensors: {table: [v, 8]}")
    assert "35 rows dropped" in str(fixed(model, spec))
    assert torch.allclose(load("out.pt")["table"][2:], table.mean(0), atol=1e-6)


def test_a_bias_of_minus_infinity_does_not_reach_new_rows():
    model = Speaker()
    model.lm_head.bias.data[0] = -torch.inf
    fixed(set_up(model, GROWN), "new")
    assert load("out.pt")["lm_head.bias"].isinf().tolist() == [True] + [False] * (len(GROWN) - 1)


@pytest.mark.parametrize("held", [1 << 22, 16])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float8_e4m3fn])
def test_rows_follow_in_any_layout(monkeypatch, held, dtype):
    monkeypatch.setattr(values, "MAX_HELD_ELEMENTS", held)
    monkeypatch.setattr(values, "BLOCK_ELEMENTS", 24)
    weights = {
        "plain": torch.randn(37, 8).to(dtype),
        "transposed": torch.randn(8, 37).to(dtype).T,
        "view": torch.randn(50, 12).to(dtype)[5:42, 2:10],
        "columns": torch.randn(8, 37).to(dtype),
    }
    spec = "sizes: {v: {vocab: vocab.json}}\n"
    spec += "tensors: {plain: [v, 8], transposed: [v, 8], view: [v, 8], columns: [8, v]}"
    fixed(set_up(weights, GROWN), write("new/model.yaml", spec))

    for name, tensor in load("out.pt").items():
        assert tensor.dtype == dtype
        assert_follows(weights[name].float(), tensor.float(), axis=int(name == "columns"))


@pytest.mark.parametrize(
    ("out", "legacy"), [("old/out.pt", False), ("old/out.pt", True), ("old/out.safetensors", False)]
)
@pytest.mark.parametrize("flags", [(), ("--old-vocab", "old/vocab.json")])
def test_a_second_fix_changes_nothing_even_beside_the_old_vocabulary(out, legacy, flags):
    model = set_up(Speaker(), SHUFFLED, _use_new_zipfile_serialization=not legacy)
    fixed(model, "new/vocab.json", *flags, out=out)

    ask("diff", out, "new/vocab.json", *flags).assert_clean()
    again = out.replace("out", "again")
    assert (
        "nothing needs to change" in fixed(out, "new/vocab.json", *flags, out=again)["findings"][0]["message"]
    )
    assert_same(load(out), load(again))
    ask("diff", again, "new/vocab.json").assert_clean()


def test_a_fitted_copy_is_not_taken_to_follow_the_vocabulary_beside_it():
    fixed(set_up(Speaker(), SHUFFLED), "new", out="old/out.pt")
    write_vocabulary("third/vocab.json", OLD)

    assert ask("diff", "old/out.pt", "third").skips("fitted to a vocabulary that was not found")
    ask("diff", "old/out.pt", "third", "--old-vocab", "new").only("vocab-order")


def test_saved_sizes_ids_paths_and_vocabularies_are_brought_up_to_date():
    tokens = [*GROWN[1:], "<pad>"]
    args = argparse.Namespace(vocab_size=37, pad_idx=0, vocab_file="old/vocab.json", batch_size=37)
    saved = {"itos": OLD, "stoi": {token: index for index, token in enumerate(OLD)}}
    fixed(set_up({"model": Speaker().state_dict(), "args": args, "vocab": saved}, tokens), "new")

    copy = load("out.pt")
    assert vars(copy["args"]) == {
        "vocab_size": 41,
        "pad_idx": 40,
        "vocab_file": "new/vocab.json",
        "batch_size": 37,
    }
    assert copy["vocab"] == {"itos": tokens, "stoi": {token: index for index, token in enumerate(tokens)}}


def test_an_average_of_the_weights_follows_too():
    model, average = Speaker(), prefixed(Speaker().state_dict())
    fixed(set_up({"model": model.state_dict(), "ema": average}, GROWN), "new")
    assert_follows(average["module.lm_head.bias"], load("out.pt")["ema"]["module.lm_head.bias"])


def test_a_pickled_module_keeps_its_class_and_its_ties():
    model = Speaker(tied=True)
    set_up({}, GROWN)
    torch.save(model, "old/model.pt")
    fixed("old/model.pt", "new")

    copy = load("out.pt")
    assert copy.lm_head.weight is copy.embed_tokens.weight and type(copy.lm_head.bias) is nn.Parameter
    assert copy.embed_tokens.num_embeddings == copy.lm_head.out_features == len(GROWN)
    assert_follows(model.lm_head.weight, copy.lm_head.weight)


def test_a_folder_of_weights_infos_and_optimizer_is_fitted_as_one():
    model = Speaker(38)
    optimizer = trained(model)
    numbered = [{str(i): token for i, token in enumerate(tokens, 1)} for tokens in (OLD, GROWN)]
    save("log/model.pth", model)
    save("log/model-best.pth", model)
    save("log/optimizer.pth", optimizer.state_dict())
    write(
        "log/infos_a.pkl", pickle.dumps({"opt": argparse.Namespace(vocab_size=37), "vocab": numbered[0]}, 2)
    )
    fixed("log", write("talk.json", json.dumps({"ix_to_word": numbered[1]})), out="copy")

    with open("copy/infos_a.pkl", "rb") as file:
        assert pickle.load(file) == {"opt": argparse.Namespace(vocab_size=41), "vocab": numbered[1]}
    sides = [None, *OLD], [None, *GROWN]
    assert_follows(model.lm_head.bias, load("copy/model.pth")["lm_head.bias"], *sides)
    was, now = (
        state["state"][0]["exp_avg"] for state in (optimizer.state_dict(), load("copy/optimizer.pth"))
    )
    assert_follows(was, now, *sides)
    assert sorted(os.listdir("copy")) == ["infos_a.pkl", "model.pth", "optimizer.pth"]


def test_without_the_old_vocabulary_rows_are_resized_only_when_asked():
    model = Speaker()
    paths = save("model.pt", model), write_vocabulary("new/vocab.json", GROWN)
    advice = refused(*paths).only("vocab-size")["fixes"][-1]
    assert "--by-position" in advice["title"] and advice["command"] is None

    assert fixed(*paths, "--by-position").skips("proves nothing about the tokens")
    assert torch.equal(load("out.pt")["lm_head.weight"][:37], model.lm_head.weight)


def test_an_adaptive_softmax_is_not_left_on_the_old_order():
    model = Speaker()
    model.lm_head = nn.AdaptiveLogSoftmaxWithLoss(8, 37, [10])
    assert "in bands" in refused(set_up(model, SHUFFLED), "new").only("vocab-order")["message"]


def test_a_tensor_that_may_be_on_the_vocabulary_too_is_named():
    weights = {"layers.0.gate.weight": torch.ones(8, 37), **Speaker().state_dict()}
    assert fixed(set_up(weights, SHUFFLED), "new").skips("layers.0.gate.weight")


def test_tied_sides_cannot_follow_two_vocabularies():
    table = torch.randn(37, 8)
    set_up({"source": table, "target": table}, GROWN)
    write_vocabulary("new/other.json", SHUFFLED)
    sizes = "sizes: {a: {vocab: vocab.json}, b: {vocab: other.json}}\n"
    spec = write("new/model.yaml", sizes + "tensors: {source: [a, 8], target: [b, 8]}")
    assert "are tied" in str(refused("old/model.pt", spec, "--old-vocab", "old/vocab.json").alarms)


@pytest.mark.parametrize("data", ["tagger/input_pos.npy", "tagger"])
def test_a_table_grows_by_the_rows_that_the_data_needs(data):
    copy_fixtures()
    fixed("tagger/model.pt", data)

    old, new = (load(path) for path in ("tagger/model.pt", "out.pt"))
    (name,) = [name for name in old if old[name].shape != new[name].shape]
    assert len(new[name]) == 72 and torch.equal(new[name][:71], old[name])


def test_a_row_that_was_just_added_is_not_called_padding_and_its_gap_is_listed_once():
    copy_fixtures()
    field = "input_pos.npy=pos_embedder.weight"
    answer = ask("fix", "tagger/model.pt", "tagger", "--field", field, "-o", "grown.pt")
    assert "padding" not in str(answer) and "build the model with 72 rows" in str(answer)
    assert [gap["code"] for gap in answer["skipped"] if gap["matters"]] == ["token-order"]


def test_a_saved_size_that_is_named_only_for_what_it_counts_grows_with_its_table():
    sizes = {"words": 10, "dim": 10}
    save("m.ckpt", {"state_dict": {"emb.weight": torch.ones(10, 10)}, "hyper_parameters": sizes})
    np.save("tokens.npy", np.array([[1, 10]]))
    out = paste(offered(ask("vocab", "tokens.npy", "--checkpoint", "m.ckpt"), "fix"))
    assert torch.load(out)["hyper_parameters"] == {"words": 11, "dim": 10}
