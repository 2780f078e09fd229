import pytest

from ckptcheck.compare.renaming import find_renaming
from ckptcheck.records.checkpoint import Tensor


def linear(*modules, shape=(4, 4)):
    leaves = {"weight": shape, "bias": shape[:1]}
    return {
        f"{module}.{leaf}": Tensor(size, "float32") for module in modules for leaf, size in leaves.items()
    }


def modules_renamed(old, new):
    return {a.rpartition(".")[0]: b.rpartition(".")[0] for a, b in find_renaming(old, new).items()}


@pytest.mark.parametrize(
    "moves",
    [
        {"module.a": "a", "module.b": "b"},
        {"a": "_orig_mod.a", "b": "_orig_mod.b"},
        {"encoder.module.a": "encoder.a"},
        {"backbone.a": "a", "backbone.b": "b"},
        {"enc.layers.0.fc": "enc.blocks.0.fc", "dec.layers.0.fc": "dec.blocks.0.fc"},
        {"l.0.attn.q": "l.0.self_attn.q", "l.1.attn.q": "l.1.self_attn.q", "l.0.attn.k": "l.0.self_attn.k"},
        {"l.0.ln": "l.0.norm", "l.1.ln": "l.1.norm"},
        {"encoder.proj": "proj"},
        {"fc": "head"},
        {"mlp.2": "mlp.3", "mlp.4": "mlp.6", "mlp.6": "mlp.9"},
        {"0": "1", "1": "2"},
    ],
    ids=lambda moves: " to ".join(next(iter(moves.items()))),
)
def test_the_mapping_is_found(moves):
    assert modules_renamed(linear("kept", *moves), linear("kept", *moves.values())) == moves


def test_shapes_tell_two_renamed_modules_apart():
    old = linear("a", shape=(4, 2)) | linear("b", shape=(6, 2))
    new = linear("y", shape=(6, 2)) | linear("x", shape=(4, 2))
    assert modules_renamed(old, new) == {"a": "x", "b": "y"}


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (linear("q", "k"), linear("first", "second")),
        (linear("fc"), linear("one", "other")),
        (linear("fc"), linear("head", shape=(9, 4))),
        (linear("l.0.fc", "l.1.fc"), linear("l.0.fc", "l.1.fc", "l.2.fc")),
        (linear("enc.0.fc", "enc.1.fc", "dec.0.fc"), linear("enc.0.fc", "dec.0.fc", "dec.1.fc")),
    ],
    ids=["equal shapes", "two candidates", "other shape", "more layers", "a layer more and a layer less"],
)
def test_no_renaming_is_invented(old, new):
    assert find_renaming(old, new) == {}
