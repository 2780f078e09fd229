import argparse
import collections
import datetime
import functools
import os
import pathlib
import pickle

import numpy as np
import pytest
import torch

from ckptcheck.formats.pickles.reader import parse
from ckptcheck.formats.pickles.safety import refused_globals, unsafe_globals
from tests.models import LanguageModel, save
from tests.support import ask


class Reduces:
    def __init__(self, function, *arguments):
        self.recipe = (function, arguments)

    def __reduce__(self):
        return self.recipe


def naming(module, name):
    return b"\x80\x04c" + f"{module}\n{name}\n".encode() + b"."


@pytest.mark.parametrize("legacy", [False, True])
def test_a_pickle_that_would_run_a_command_is_named_and_not_run(legacy):
    weights = {"w": torch.zeros(2), "extra": Reduces(os.system, "touch marker")}
    finding = ask("inspect", save("m.pt", weights, _use_new_zipfile_serialization=not legacy)).only(
        "unsafe-pickle"
    )
    assert finding["data"]["globals"] == [f"{os.name}.system"]
    assert not os.path.exists("marker")


@pytest.mark.parametrize(
    ("module", "name"),
    [
        ("__builtin__", "eval"),
        ("builtins", "__import__"),
        ("subprocess", "Popen"),
        ("timeit", "timeit"),
        ("_pickle", "loads"),
        ("operator", "attrgetter"),
        ("asyncio.unix_events", "_UnixSubprocessTransport._start"),
        ("torch", "load"),
        ("torch.hub", "load"),
        ("torch", "serialization.os.system"),
        ("collections", "OrderedDict.__init__"),
        ("mine", "helper.__globals__"),
        ("numpy.testing._private.utils", "runstring"),
        ("pip", "main"),
        ("dill._dill", "_create_function"),
    ],
)
def test_other_roads_to_running_code_are_seen(module, name):
    assert unsafe_globals(parse(naming(module, name))) == [f"{module}.{name}"]


@pytest.mark.parametrize(
    "payload",
    [
        Reduces(getattr, LanguageModel, "__subclasses__"),
        Reduces(getattr, pathlib.Path("x"), "write_text"),
        Reduces(getattr, LanguageModel, Reduces(str, "x")),
        functools.partial(getattr, LanguageModel),
        Reduces(torch.storage._load_from_bytes, pickle.dumps(Reduces(os.system, "true"), 2)),
    ],
    ids=["dunder", "writing a file", "computed name", "getattr out of sight", "nested load"],
)
def test_indirect_calls_are_seen(payload):
    assert unsafe_globals(parse(pickle.dumps(payload, 2)))


def test_code_before_the_damage_still_counts():
    pathlib.Path("m.pt").write_bytes(pickle.dumps([Reduces(os.system, "true")], 2)[:-1] + b"\xff" * 20)
    assert ask("inspect", "m.pt").rules == ["unsafe-pickle"]


@pytest.mark.parametrize("protocol", [2, 4])
def test_what_training_code_ordinarily_saves_is_quiet(protocol):
    model = LanguageModel()
    model.hook = model.lm_head.forward
    ordinary = [
        model,
        argparse.Namespace(out=pathlib.Path("runs"), when=datetime.datetime(2020, 1, 1)),
        collections.defaultdict(list),
        np.random.RandomState(0),
        functools.partial(torch.nn.LayerNorm, eps=1e-6),
        torch.nn.functional.gelu,
        torch.optim.SGD(model.parameters(), lr=0.1),
    ]
    assert unsafe_globals(parse(pickle.dumps(ordinary, protocol))) == []


@pytest.mark.parametrize("module", ["code.model", "models.yolo", "test", "fairseq.meters"])
def test_a_users_package_is_not_taken_for_the_standard_library(module):
    assert unsafe_globals(parse(naming(module, "Net"))) == []


@pytest.mark.parametrize(
    "extra",
    [{1}, b"x", 1j, torch.Size([1]), torch.float16, torch.device("cpu"), collections.Counter("a"),
     collections.defaultdict(int), np.float32(1), argparse.Namespace(), pathlib.Path("a"), range(2)],
    ids=lambda extra: type(extra).__name__,
)  # fmt: skip
def test_needs_class_agrees_with_weights_only(extra):
    answer = ask("inspect", save("m.pt", {"model": {"a.w": torch.zeros(2)}, "extra": extra}))
    try:
        torch.load("m.pt", weights_only=True)
    except pickle.UnpicklingError:
        assert [finding["rule"] for finding in answer["findings"]] == ["needs-class"]
    else:
        assert answer["findings"] == []


def test_python_2_names_are_given_in_their_modern_spelling():
    assert refused_globals(parse(naming("__builtin__", "getattr"))) == ["builtins.getattr"]
