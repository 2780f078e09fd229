import pickle
import zipfile

import numpy as np
import pytest
import torch

from ckptcheck.formats.checkpoints import numbers, read_checkpoint
from ckptcheck.records.source import Source


def views():
    base = torch.randn(60, 50, generator=torch.Generator().manual_seed(0))
    return {
        "plain.weight": base,
        "transposed.weight": base.t(),
        "column.weight": base[:, 3],
        "stepped.weight": base[5::3, 2::2],
        "expanded.weight": base[1].expand(7, 50),
        "channels_last.weight": base.reshape(5, 6, 10, 10).contiguous(memory_format=torch.channels_last),
        "scalar.weight": base[2, 2],
        "empty.weight": base[:0],
        "bfloat16.weight": base.bfloat16().t(),
        "half.weight": torch.nn.Parameter(base.half()),
        "long.weight": (base * 100).long(),
        "bool.weight": base > 0,
    }


@pytest.fixture(autouse=True, params=[(1 << 18, 16 << 20, 16 << 10), (70, 300, 16), (7, 2000, 1000)])
def _block_sizes(request, monkeypatch):
    elements, span, gap = request.param
    monkeypatch.setattr(numbers, "BLOCK_ELEMENTS", elements)
    monkeypatch.setattr(numbers, "SCATTERED_BLOCK_ELEMENTS", elements)
    monkeypatch.setattr(numbers, "MAX_SPAN_BYTES", span)
    monkeypatch.setattr(numbers, "_GAP_BYTES", gap)


def assert_same_values(path, expected):
    tensors = read_checkpoint(Source(path)).tensors
    assert tensors.keys() == expected.keys()
    for name, tensor in tensors.items():
        ours = [float(value) for block in numbers.blocks(tensor) for value in block.astype("f8")]
        assert ours == expected[name].flatten().tolist(), name


def repack(path, change=lambda name, data: data, method=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path) as old:
        members = {name: old.read(name) for name in old.namelist()}
    with zipfile.ZipFile(path, "w", method) as new:
        for name, data in members.items():
            new.writestr(name, change(name, data))


@pytest.mark.parametrize("zipped", [True, False])
def test_views_come_in_logical_order(zipped):
    torch.save(views(), "m.pt", _use_new_zipfile_serialization=zipped)
    assert_same_values("m.pt", views())


def test_deflated_members_are_inflated(monkeypatch):
    monkeypatch.setattr("ckptcheck.files.zip_archive._BLOCK_BYTES", 500)
    torch.save(views(), "m.pt")
    repack("m.pt", method=zipfile.ZIP_DEFLATED)
    assert_same_values("m.pt", views())


def test_big_endian_files_read_as_torch_reads_them():
    def swapped(name, data):
        if name.endswith("byteorder"):
            return b"big"
        return np.frombuffer(data, "u2").byteswap().tobytes() if "/data/" in name else data

    torch.save({"a.weight": torch.randn(4, 5).bfloat16().t()}, "m.pt")
    repack("m.pt", swapped)
    assert_same_values("m.pt", torch.load("m.pt"))


def test_float8_reads_as_torch_reads_it():
    kinds = (torch.float8_e4m3fn, torch.float8_e5m2, torch.float8_e4m3fnuz, torch.float8_e5m2fnuz)
    saved = {str(kind): torch.randn(9, 9).to(kind) for kind in kinds}
    torch.save(saved, "m.pt")
    assert_same_values("m.pt", {name: tensor.float() for name, tensor in saved.items()})


@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_values_inside_a_plain_pickle(protocol):
    grid = np.arange(12.0).reshape(3, 4)
    saved = views() | {"a.c": grid, "a.f": np.asfortranarray(grid), "a.big": grid.astype(">f4")}
    with open("m.pkl", "wb") as file:
        pickle.dump(saved, file, protocol)
    assert_same_values("m.pkl", saved)
