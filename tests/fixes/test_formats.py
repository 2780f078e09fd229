import json
import os
import pickle
import subprocess
import zipfile

import numpy as np
import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

from ckptcheck.fixes import zip_writer
from tests.fixes.proofs import (
    GROWN,
    Speaker,
    assert_follows,
    assert_same,
    fixed,
    load,
    prefixed,
    refused,
    set_up,
    trained,
)
from tests.models import save, write
from tests.support import ask, imports_of


def mixed():
    shared = torch.randn(4, 6)
    return {
        "a.half": torch.randn(3).half(),
        "a.weight": shared,
        "b.weight": shared,
        "b.transposed": torch.randn(5, 3).bfloat16().T,
        "b.part": torch.arange(40)[7:19].view(3, 4),
        "b.count": torch.tensor(3),
        "b.empty": torch.zeros(0, 2),
        "b.flags": torch.tensor([True, False, True]),
        "b.wide": torch.arange(5).to(torch.uint16),
    }


def test_torch_to_safetensors_and_back():
    weights = mixed()
    old = save("old.pt", {"model": weights, "epoch": 1})
    assert "without epoch" in str(fixed(old, old, out="out.safetensors"))
    fixed("out.safetensors", old, out="back.pt")

    assert_same({name: load_file("out.safetensors")[name] for name in weights}, weights)
    assert_same(torch.load("back.pt", weights_only=True, mmap=True), weights)
    assert zipfile.ZipFile("back.pt").testzip() is None


@pytest.mark.parametrize("limits", [{}, {"WIDE": 100}, {"MANY": 3}])
def test_a_copy_is_a_sound_zip_past_the_limits_of_32_bits_too(monkeypatch, limits):
    for name, value in limits.items():
        monkeypatch.setattr(zip_writer, name, value)
    weights = {**Speaker().state_dict(), "large.weight": torch.randn(300, 100)}
    fixed(save("old.pt", prefixed(weights)), save("new.pt", weights))

    assert zipfile.ZipFile("out.pt").testzip() is None
    assert_same(torch.load("out.pt", mmap=True), weights)


@pytest.mark.parametrize("change", ["deflated", "big-endian"])
def test_an_unusual_archive_keeps_its_values(change):
    model = Speaker()
    del model.norm
    set_up(model, GROWN, "plain.pt")
    method = zipfile.ZIP_DEFLATED if change == "deflated" else zipfile.ZIP_STORED
    with zipfile.ZipFile("plain.pt") as plain, zipfile.ZipFile("old/model.pt", "w", method) as other:
        for name in plain.namelist():
            data = plain.read(name)
            if change == "big-endian" and "/data/" in name:
                data = np.frombuffer(data, "<f4").byteswap().tobytes()
            other.writestr(name, b"big" if change == "big-endian" and name.endswith("byteorder") else data)

    for out in ("out.pt", "out.safetensors"):
        fixed("old/model.pt", "new", out=out)
        assert_follows(model.lm_head.weight, load(out)["lm_head.weight"])
        assert torch.equal(model.mix.weight, load(out)["mix.weight"])


def test_a_lazily_negated_view_is_not_copied_as_if_it_were_plain():
    old = save("old.pt", {"a.weight": torch.randn(2, 2, dtype=torch.complex64).conj()})
    assert "resolve_conj" in refused(old, old, out="out.safetensors", status=2)["reason"]


def test_safetensors_keeps_its_metadata_and_the_names_outside_the_key():
    weights = Speaker().state_dict()
    save_file({**prefixed(weights, "ema.module."), "step": torch.ones(1)}, "old.safetensors", {"by": "me"})
    fixed("old.safetensors", save("new.pt", weights), "--key", "ema", out="out.safetensors")

    with safe_open("out.safetensors", "pt") as copy:
        assert copy.metadata() == {"by": "me"}
        assert set(copy.keys()) == {"step", *prefixed(weights, "ema.")}


def test_shards_out_and_in():
    weights = Speaker().state_dict()
    old = save("old.pt", weights)
    fixed(old, old, "--shard-size", "1.3kB", out="shards")
    with open("shards/model.safetensors.index.json") as file:
        index = json.load(file)
    assert index["metadata"]["total_size"] == sum(tensor.nbytes for tensor in weights.values())
    assert all(name in load_file(f"shards/{shard}") for name, shard in index["weight_map"].items())
    assert len(os.listdir("shards")) == len(set(index["weight_map"].values())) + 1 > 2

    fixed("shards", old)
    assert_same(load("out.pt"), weights)


@pytest.mark.parametrize("out", ["out.pt", "out.safetensors"])
def test_a_distributed_checkpoint_becomes_one_file(out):
    import torch.distributed.checkpoint as dcp
    from torch.distributed.checkpoint.state_dict import get_state_dict

    model = Speaker()
    weights, moments = get_state_dict(model, trained(model))
    set_up({}, GROWN)
    dcp.save({"model": weights, "optimizer": moments, "epoch": 4}, checkpoint_id="run", no_dist=True)
    fixed("run", "new", "--old-vocab", "old/vocab.json", out=out)

    copy = load(out)
    Speaker(len(GROWN)).load_state_dict(copy.get("model", copy), strict=True)
    assert_follows(model.lm_head.weight, copy.get("model", copy)["lm_head.weight"])
    if out == "out.pt":
        assert copy["epoch"] == 4
        assert_follows(*(state["state"]["lm_head.bias"]["exp_avg"] for state in (moments, copy["optimizer"])))


@pytest.mark.parametrize("kind", ["npz", "arrays", "tensors"])
def test_numpy_archives_and_plain_pickles_keep_their_format(kind):
    model = Speaker()
    weights = {name: t if kind == "tensors" else t.numpy() for name, t in model.state_dict().items()}
    name = "model.npz" if kind == "npz" else "model.pkl"
    set_up({}, GROWN)
    if kind == "npz":
        np.savez_compressed(f"old/{name}", **weights)
    else:
        write(f"old/{name}", pickle.dumps(weights))
    fixed(f"old/{name}", "new", out=name)

    copy = np.load(name, allow_pickle=True)
    assert [type(copy[key]) for key in weights] == [type(value) for value in weights.values()]
    assert_follows(model.lm_head.weight, torch.as_tensor(copy["lm_head.weight"]))


OLD_TORCH = """
import argparse, sys, torch
class Meter: pass
if sys.argv[1] == "save":
    model = torch.nn.Module()
    model.embed_tokens, model.lm_head = torch.nn.Embedding(37, 8), torch.nn.Linear(8, 37)
    content = {"model": model.state_dict(), "meter": Meter(), "args": argparse.Namespace(lr=1)}
    torch.save(content, "old/zip.pt")
    torch.save(content, "old/legacy.pt", _use_new_zipfile_serialization=False)
else:
    for name in ("zip.pt", "legacy.pt"):
        old, new = torch.load("old/" + name), torch.load(name)
        assert type(new["meter"]) is Meter and new["args"] == old["args"]
        assert torch.equal(old["model"]["lm_head.weight"][4:], new["model"]["lm_head.weight"][8:].flip(0))
"""


def test_an_old_torch_reads_what_came_from_an_old_torch(fairseq_python):
    set_up({}, GROWN)
    subprocess.run([fairseq_python, "-c", OLD_TORCH, "save"], check=True)
    for name in ("zip.pt", "legacy.pt"):
        fixed(f"old/{name}", "new", out=name)

    subprocess.run([fairseq_python, "-c", OLD_TORCH, "load"], check=True)
    assert ask("inspect", "legacy.pt")["checkpoint"]["format"] == "torch-legacy"


def test_a_rename_imports_neither_torch_nor_numpy():
    weights = Speaker().state_dict()
    words = ["fix", save("old.pt", prefixed(weights)), save("new.pt", weights), "-o", "out.pt"]
    assert {"torch", "numpy"}.isdisjoint(
        line.split("|")[-1].strip() for line in imports_of(*words).splitlines()
    )
