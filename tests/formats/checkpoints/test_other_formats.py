import gzip
import os
import struct
import tarfile
import zipfile
from pathlib import Path

import gguf
import h5py
import numpy as np
import pytest
import torch
from torch import nn

from ckptcheck.formats.checkpoints import numbers, read_checkpoint
from ckptcheck.formats.checkpoints.gguf_file import read_metadata
from ckptcheck.records.source import Source
from tests.models import RunsCode, as_torch_sees, described, save, write
from tests.support import ask

pytestmark = pytest.mark.filterwarnings(
    "ignore::DeprecationWarning", "ignore::UserWarning", "ignore::FutureWarning"
)

GRID = np.arange(64, dtype="f4").reshape(2, 32)
TOKENS = [f"tökén{number}" for number in range(9000)]


class Scripted(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(4, 3), nn.BatchNorm1d(3), nn.Linear(3, 4, bias=False))
        self.again = self.layers[0]
        self.plain = torch.ones(4)
        self.register_buffer("scale", torch.ones(4))

    def forward(self, x):
        return self.again(self.layers(x) * self.scale * self.plain)


class Tagged(torch.Tensor):
    pass


def values(path):
    return {name: numbers.whole(t).tolist() for name, t in read_checkpoint(Source(path)).tensors.items()}


@pytest.mark.parametrize("compile_it", [torch.jit.script, lambda m: torch.jit.trace(m, torch.ones(2, 4))])
def test_torchscript_gives_the_state_dict(compile_it):
    compile_it(Scripted().eval()).save("model.pt")
    expected = torch.jit.load("model.pt").state_dict()
    answer = ask("inspect", "model.pt")
    answer.assert_clean()
    assert described(answer) == as_torch_sees(expected)
    assert values("model.pt") == {name: tensor.tolist() for name, tensor in expected.items()}
    assert answer.skips("code")


def test_quantized_sparse_and_subclassed_tensors_have_torchs_shapes():
    dense = torch.randn(4, 6)
    weights = {
        "whole": torch.quantize_per_tensor(dense, 0.1, 3, torch.quint8),
        "by_row": torch.quantize_per_channel(dense, torch.ones(4), torch.zeros(4).long(), 0, torch.qint8),
        "coo": dense.to_sparse(),
        "csr": dense.half().to_sparse_csr(),
        "bsc": dense.to_sparse_bsc((2, 2)),
        "tagged": dense.as_subclass(Tagged),
        "buffer": nn.Buffer(dense),
    }
    answer = ask("inspect", save("model.pt", weights))
    answer.assert_clean()
    assert described(answer) == as_torch_sees(weights)


@pytest.mark.parametrize("savez", [np.savez, np.savez_compressed])
def test_npz_arrays_read_as_numpy_reads_them(savez):
    arrays = {"a/kernel": GRID, "f": np.asfortranarray(GRID), "big": GRID.astype(">f8"), "one": np.int8(3)}
    savez("weights.npz", **arrays, names=np.array(["a"]), objects=np.array([{}]))
    os.rename("weights.npz", "weights.dat")
    assert values("weights.dat") == {name: array.tolist() for name, array in arrays.items()}
    assert read_checkpoint(Source("weights.dat")).opaque == ("names", "objects")


def test_an_object_array_that_would_run_code_is_found():
    np.savez("weights.npz", a=GRID, b=np.array([RunsCode()]))
    ask("inspect", "weights.npz").only("unsafe-pickle")


def write_gguf(path, tokens=TOKENS, **options):
    writer = gguf.GGUFWriter(path, "llama", **options)
    writer.add_block_count(2)
    writer.add_token_list(tokens)
    writer.add_tensor("token_embd.weight", GRID.astype("f2"))
    writer.add_tensor("output_norm.weight", GRID[0].copy())
    if "endianess" not in options:
        kind = gguf.GGMLQuantizationType.Q8_0
        writer.add_tensor("output.weight", gguf.quantize(GRID, kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def test_gguf_shapes_are_in_torchs_order():
    answer = ask("inspect", write_gguf("model.gguf"))
    answer.assert_clean()
    assert described(answer) == {
        "token_embd.weight": ((2, 32), "float16"),
        "output_norm.weight": ((32,), "float32"),
        "output.weight": ((2, 32), "Q8_0"),
    }
    assert answer["checkpoint"]["settings"] == {"general.architecture": "llama", "llama.block_count": 2}
    assert read_metadata(Source("model.gguf"))["tokenizer.ggml.tokens"] == TOKENS


@pytest.mark.parametrize("order", list(gguf.GGUFEndian))
def test_gguf_values_in_either_byte_order(order):
    expected = {"token_embd.weight": GRID.tolist(), "output_norm.weight": GRID[0].tolist()}
    assert values(write_gguf("model.gguf", endianess=order)) == expected


def test_gguf_block_sizes_are_the_librarys():
    from ckptcheck.formats.checkpoints.gguf_file import _TYPES

    assert all(gguf.GGML_QUANT_SIZES[kind] == tuple(sizes) for kind, (_, *sizes) in _TYPES.items())


def test_a_split_gguf_is_one_model():
    os.mkdir("model")
    write_gguf("model/m.gguf", split_max_tensors=1)
    assert len(described(ask("inspect", "model"))) == 3
    os.remove("model/m-00002-of-00003.gguf")
    assert "m-00002" in ask("inspect", "model/m-00001-of-00003.gguf").only("broken-file")["message"]


def test_gguf_and_npz_cut_anywhere_are_broken():
    np.savez("whole.npz", a=GRID)
    for whole in (Path("whole.npz").read_bytes(), Path(write_gguf("whole", ["a"])).read_bytes()[:-32]):
        for length in range(4, len(whole), 7):
            ask("inspect", write("cut", whole[:length])).only("broken-file")


def test_a_gguf_that_claims_endless_tensors_is_refused_at_once():
    ask("inspect", write("m.gguf", b"GGUF" + struct.pack("<IQQ", 3, 1 << 60, 0))).only("broken-file")


def as_tar(path):
    with tarfile.open(path, "w") as archive:
        archive.add(save("inner.pt", nn.Linear(2, 2)))


def as_hdf5(path):
    with h5py.File(path, "w") as file:
        file["dense/kernel"] = GRID


def as_keras(path):
    with zipfile.ZipFile(path, "w") as archive:
        for name in ("metadata.json", "config.json", "model.weights.h5"):
            archive.writestr(name, "{}")


@pytest.mark.parametrize(
    ("make", "says"),
    [
        (as_tar, "tar archive"),
        (as_hdf5, "Keras"),
        (as_keras, "Keras"),
        (lambda path: write(path, gzip.compress(b"weights")), "gzip"),
        (lambda path: write(path, b"\x08\x07\x12\x07pytorch\x1a\x052.1.0:"), "ONNX"),
        (lambda path: write(path, b"\x81\xa6params\x82\xa4bias\xc7\x10\x01"), "Flax"),
    ],
)
def test_a_known_format_that_is_not_read_is_named_and_not_called_broken(make, says):
    make("model.pth.tar")
    answer = ask("inspect", "model.pth.tar")
    assert (answer.status, answer["findings"]) == (2, [])
    assert says in answer["reason"]


def test_a_folder_of_a_known_format_is_named():
    write("exported/saved_model.pb", b"\x08\x01")
    assert "TensorFlow" in ask("inspect", "exported")["reason"]
