import argparse
import os
import pickle
import struct
import zipfile
from pathlib import Path

import omegaconf
import pytest
import safetensors.torch
import torch

from ckptcheck.formats.checkpoints import read_checkpoint
from ckptcheck.records.source import Source
from tests.models import LanguageModel, as_torch_sees, described, save, write
from tests.support import ask

WRITERS = {
    "torch-zip": torch.save,
    "torch-legacy": lambda weights, path: torch.save(weights, path, _use_new_zipfile_serialization=False),
    "safetensors": safetensors.torch.save_file,
}
DTYPES = (
    "float64",
    "float32",
    "float16",
    "bfloat16",
    "int64",
    "int32",
    "int16",
    "int8",
    "uint8",
    "bool",
    "complex64",
)


@pytest.mark.parametrize("kind", WRITERS)
def test_names_shapes_and_dtypes_are_torchs_whatever_the_extension(kind):
    weights = {f"t.{name}": torch.zeros(2, 3, dtype=getattr(torch, name)) for name in DTYPES}
    weights |= {"scalar": torch.tensor(1.0), "empty": torch.zeros(0, 4)}
    WRITERS[kind](weights, "weights.dat")
    answer = ask("inspect", "weights.dat")
    answer.assert_clean()
    assert answer["checkpoint"]["format"] == kind
    assert described(answer) == as_torch_sees(weights)


@pytest.mark.parametrize("kind", WRITERS)
def test_a_tensor_knows_where_its_bytes_are(kind):
    weights = {"a": torch.arange(6.0), "b": torch.arange(10.0, 14.0)}
    WRITERS[kind](weights, "m")
    for name, tensor in read_checkpoint(Source("m")).tensors.items():
        assert tensor.storage.read(0, 100) == weights[name].numpy().tobytes()


@pytest.mark.parametrize("kind", WRITERS)
def test_a_file_cut_anywhere_is_one_broken_file(kind):
    WRITERS[kind](LanguageModel(depth=1).state_dict(), "whole")
    whole = Path("whole").read_bytes()
    for length in [*range(0, len(whole), 211), len(whole) - 1]:
        answer = ask("inspect", write("cut.pt", whole[:length]))
        assert (answer.status, answer.rules) == (1, ["broken-file"]), length


@pytest.mark.parametrize(
    ("content", "says"),
    [
        ("", "empty"),
        ("version https://git-lfs.github.com/spec/v1\noid sha256:ab\nsize 440473133\n", "440.5 MB"),
        ("\n<!DOCTYPE html><html><body>Sign in</body></html>", "web page"),
        ("\0" * 2000, "zero bytes"),
        ("Entry not found", "Entry not found"),
    ],
)
def test_a_failed_download_says_what_it_is(content, says):
    assert says in ask("inspect", write("model.pt", content)).only("broken-file")["message"]


def test_shared_storages_are_counted_once():
    model = LanguageModel()
    model.lm_head.weight = model.embed_tokens.weight
    answer = ask("inspect", save("m.pt", model))
    assert answer["checkpoint"]["parameters"] == sum(p.numel() for p in model.parameters())


@pytest.mark.parametrize("key", ["state_dict", "model", "model_state_dict", "net", "generator"])
def test_weights_are_found_in_a_wrapper_beside_an_optimizer_and_an_average(key):
    model = LanguageModel()
    optimizer = torch.optim.Adam(model.parameters())
    sum(p.sum() for p in model.parameters()).backward()
    optimizer.step()
    average = LanguageModel(depth=3).state_dict()
    save(
        "m.pt",
        {"ema": average, "opt": optimizer.state_dict(), key: model.state_dict(), "loss": torch.ones(())},
    )
    answer = ask("inspect", "m.pt")
    assert (answer["checkpoint"]["key"], described(answer)) == (key, as_torch_sees(model.state_dict()))
    assert answer.skips("ema")
    assert described(ask("inspect", "m.pt", "--key", "ema")) == as_torch_sees(average)


def test_an_unknown_key_lists_those_that_exist():
    answer = ask("inspect", save("m.pt", {"model": LanguageModel().state_dict()}), "--key", "ema")
    assert answer.status == 2
    assert "it has model" in answer["reason"]


@pytest.mark.parametrize("kind", ["torch-zip", "torch-legacy"])
def test_a_whole_pickled_module_gives_its_state_dict(kind):
    model = LanguageModel()
    model.again = model.layers[0]
    model.register_buffer("kept", torch.zeros(2))
    model.register_buffer("unsaved", torch.zeros(2), persistent=False)
    model.register_parameter("absent", None)
    WRITERS[kind](model, "m.pt")
    assert list(described(ask("inspect", "m.pt")).items()) == list(as_torch_sees(model.state_dict()).items())


def test_tensors_in_a_plain_pickle_are_read():
    weights = LanguageModel().state_dict()
    write("m.pkl", pickle.dumps(weights))
    assert described(ask("inspect", "m.pkl")) == as_torch_sees(weights)


@pytest.mark.parametrize("wrap", [dict, lambda d: argparse.Namespace(**d), omegaconf.OmegaConf.create])
def test_saved_settings_are_kept(wrap):
    settings = {"dim": 8, "name": "tiny", "rates": [0.1, 0.2]}
    save("m.pt", {"model": LanguageModel().state_dict(), "args": wrap(settings)})
    assert ask("inspect", "m.pt")["checkpoint"]["settings"] == settings


def test_a_file_saved_without_checksums_is_healthy():
    torch.serialization.set_crc32_options(False)
    try:
        save("m.pt", LanguageModel())
    finally:
        torch.serialization.set_crc32_options(True)
    ask("inspect", "m.pt").assert_clean()


@pytest.mark.parametrize("damage", [lambda data: None, lambda data: data[:-4]], ids=["absent", "short"])
def test_a_damaged_storage_is_broken_here_as_in_torch(damage):
    save("whole.pt", LanguageModel())
    with zipfile.ZipFile("whole.pt") as whole, zipfile.ZipFile("m.pt", "w") as copy:
        for name in whole.namelist():
            data = damage(whole.read(name)) if name.endswith("data/1") else whole.read(name)
            if data is not None:
                copy.writestr(name, data)
    with pytest.raises(RuntimeError):
        torch.load("m.pt")
    assert "data/1" in ask("inspect", "m.pt").only("broken-file")["message"]


def test_a_file_past_four_gigabytes_is_read():
    weights = {"large": torch.empty(4_400_000_000, dtype=torch.uint8), "after": torch.zeros(3)}
    # torch then leaves holes for the data, so the file takes no room.
    with torch.serialization.skip_data():
        torch.save(weights, "m.pt")
    checkpoint = read_checkpoint(Source("m.pt"))
    os.truncate("m.pt", checkpoint.tensors["after"].storage.start() + 12)
    assert as_torch_sees(weights) == {name: (t.shape, t.dtype) for name, t in checkpoint.tensors.items()}
    assert os.path.getsize("m.pt") > 4_400_000_000


@pytest.mark.parametrize(
    "header",
    [
        b'{"a": {"dtype": "F32", "shape": [3], "data_offsets": [0, 8]}}',
        b'{"a": {"dtype": "F32", "shape": [1], "data_offsets": [4, 8]}}',
        b'{"a": {"dtype": "F32", "shape": [1], "data_offsets": [0, 4]}}',
        b'{"a": {"dtype": "X", "shape": [2], "data_offsets": [0, 8]}}',
        b'{"a": 1}',
        b'{"a": ',
    ],
)
def test_safetensors_that_the_library_refuses_are_broken(header):
    write("m.safetensors", struct.pack("<Q", len(header)) + header + bytes(8))
    with pytest.raises(safetensors.SafetensorError):
        safetensors.torch.load_file("m.safetensors")
    assert ask("inspect", "m.safetensors").rules == ["broken-file"]
