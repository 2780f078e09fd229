import argparse
import collections
import pickle
import zipfile

import numpy as np
import omegaconf
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from ckptcheck.formats.pickles.reader import BadPickle, parse
from ckptcheck.formats.pickles.tensor_shortcut import TensorShortcut
from ckptcheck.formats.pickles.values import plain
from ckptcheck.formats.pickles.writer import dump
from tests.models import LanguageModel

ATOMS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text() | st.binary()
VALUES = st.recursive(
    ATOMS,
    lambda inner: (
        st.lists(inner)
        | st.tuples(inner, inner)
        | st.dictionaries(ATOMS, inner)
        | st.frozensets(ATOMS)
        | st.sets(ATOMS)
        | st.dictionaries(st.text(), inner).map(collections.OrderedDict)
        | inner.map(lambda value: argparse.Namespace(value=value))
        | st.lists(inner).map(collections.deque)
    ),
    max_leaves=12,
)


@given(VALUES, st.integers(0, 5))
def test_any_value_is_written_back_equal(value, protocol):
    found = parse(pickle.dumps(value, protocol))
    assert pickle.loads(dump(found.root, found.protocol)) == value


def test_cycles_and_sharing_survive():
    shared = [1]
    owner = argparse.Namespace(one=shared, other=shared)
    owner.itself = owner
    copy = pickle.loads(dump(parse(pickle.dumps(owner, 2)).root, 2))
    assert copy.itself is copy
    assert copy.one is copy.other


def test_python_2_text_keeps_its_bytes():
    found = parse(b"(lp0\nS'caf\\xc3\\xa9'\np1\naS'\\xe9'\np2\na.")
    assert found.root == ["café", "é"]
    assert pickle.loads(dump(found.root, 2), encoding="bytes") == [b"caf\xc3\xa9", b"\xe9"]


@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_torch_loads_an_equal_checkpoint_from_the_rewritten_graph(protocol):
    model = LanguageModel()
    model.lm_head.weight = model.embed_tokens.weight
    extras = {"args": argparse.Namespace(lr=0.1), "cfg": omegaconf.OmegaConf.create({"a": [1, {"b": 2}]})}
    saved = {"model": model.state_dict(), "whole": model, "best": np.float32(0.5), **extras}
    torch.save(saved, "old.pt", pickle_protocol=protocol)
    with zipfile.ZipFile("old.pt") as old, zipfile.ZipFile("new.pt", "w") as new:
        for name in old.namelist():
            data = old.read(name)
            new.writestr(name, dump(parse(data).root, protocol) if name.endswith("data.pkl") else data)

    copy = torch.load("new.pt", weights_only=False)

    torch.testing.assert_close(copy["model"], saved["model"], rtol=0, atol=0)
    assert copy["model"]._metadata == saved["model"]._metadata
    assert copy["whole"].lm_head.weight is copy["whole"].embed_tokens.weight
    assert {name: copy[name] for name in (*extras, "best")} == {**extras, "best": 0.5}


def test_the_shortcut_for_tensors_builds_what_the_machine_would(monkeypatch):
    weights = LanguageModel(depth=9, inner=300).state_dict()
    weights |= {
        "conv": torch.zeros(2, 3, 4, 5),
        "tied": weights["lm_head.weight"],
        "again": weights["lm_head.bias"][1:],
    }
    torch.save(weights, "m.pt")
    data = zipfile.ZipFile("m.pt").read("m/data.pkl")
    taken, take = [], TensorShortcut.take
    monkeypatch.setattr(TensorShortcut, "take", lambda *a: taken.append(take(*a)) or taken[-1])
    quick = parse(data)
    monkeypatch.setattr(TensorShortcut, "take", lambda *a: None)
    slow = parse(data)

    def spelled(found):
        return [(n, t.name, repr(t.args[0].id), repr(t.args[1:])) for n, t in found.root.entries.items()]

    assert sum(map(bool, taken)) > 30
    assert spelled(quick) == spelled(slow)
    assert len(quick.persistent) == len(slow.persistent)


def test_settings_of_any_class_read_as_plain_values():
    settings = argparse.Namespace(
        cfg=omegaconf.OmegaConf.create({"dims": [1, 2], "name": "x", "none": None}),
        rate=np.float64(0.25),
        device=torch.device("cpu"),
    )
    assert plain(parse(pickle.dumps(settings, 2)).root) == {
        "cfg": {"dims": [1, 2], "name": "x", "none": None},
        "rate": 0.25,
        "device": "cpu",
    }


def test_a_huge_memo_index_costs_nothing():
    assert parse(b"\x80\x02K\x01r\xff\xff\xff\xff.").root == 1


@pytest.mark.parametrize(
    "data",
    [
        b"\x80\x04\x8e\xff\xff\xff\xff\xff\xff\xff\x7f.",
        b"\x80\x02})" + b"\x85" * 100_000 + b"Ns.",
        b"\x80\x02})" + b"2\x86" * 200 + b"Ns.",
        b"\x80\x02K\x01)R.",
        b"\x80\x02h\x05.",
    ],
    ids=["endless bytes", "deep key", "doubling key", "calling a number", "unknown memo"],
)
def test_streams_that_would_hurt_a_real_unpickler_are_refused(data):
    with pytest.raises(BadPickle):
        parse(data)


@given(st.lists(st.tuples(st.sampled_from("rj\x94"), st.integers(0, 6)), max_size=12))
def test_memo_slots_in_any_order_mean_what_they_do_to_python(steps):
    data = b"\x80\x04("
    for number, (code, slot) in enumerate(steps):
        data += b"K%c%c" % (number, ord(code)) + (b"" if code == "\x94" else slot.to_bytes(4, "little"))
    data += b"l."
    try:
        expected = pickle.loads(data)
    except pickle.UnpicklingError:
        with pytest.raises(BadPickle):
            parse(data)
    else:
        assert parse(data).root == expected
