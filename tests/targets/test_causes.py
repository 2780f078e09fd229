"""The search for the settings behind a misfit. The truth is the model that the checkpoint came from."""

import argparse
import dataclasses
from contextlib import contextmanager
from unittest import mock

import pytest
import torch
from torch import nn

from ckptcheck.probe.causes import calls, origins, search
from ckptcheck.probe.causes.misfit import Goal, shapes_of
from ckptcheck.probe.causes.settings import settings_of

CHANNELS = 3


class Vision(nn.Module):
    def __init__(self, side=32, patch=8, width=12, heads=3, ratio=4.0, depths=(1, 1), bias=True, **others):
        super().__init__()
        assert width % heads == 0
        self.patches = nn.Conv2d(CHANNELS, width, patch, bias=bias)
        self.positions = nn.Parameter(torch.empty((side // patch) ** 2 + 1, width))
        stage = lambda depth: nn.ModuleList(nn.Linear(width, int(width * ratio)) for _ in range(depth))  # noqa: E731
        self.stages = nn.ModuleList(map(stage, depths))


@dataclasses.dataclass(frozen=True)
class Sizes:
    hidden: int = 6
    layers: int = 1
    both_ways: bool = False


class Recurrent(nn.Module):
    def __init__(self, sizes):
        super().__init__()
        self.rnn = nn.LSTM(5, sizes.hidden, sizes.layers, bidirectional=sizes.both_ways)


class Joined(nn.Module):
    def __init__(self, encoder, args):
        super().__init__()
        self.encoder, self.out = encoder, nn.Linear(args.data["past"] + args.data["future"], 2)


@contextmanager
def recording():
    with mock.patch.object(nn.Module, "__init__", nn.Module.__init__), torch.device("meta"):
        calls.install()
        yield


def searched(old, new, saved=None, then=lambda model: None):
    with recording():
        wanted, model = shapes_of(old()), new()
        then(model)
        call = calls.call_of(model)
        settings = settings_of(call, model)
        trial = search.SettingSearch(
            settings, lambda: shapes_of(calls.made_again(call)), shapes_of(model), Goal(wanted, True)
        )
        outcome = trial.run(saved or {})
    names = [".".join(setting.path) for setting in settings]
    return outcome and {names[at]: value for at, value in outcome.changes.items()}, outcome, names


@pytest.mark.parametrize(
    "trained_with",
    [
        {"width": 18},
        {"side": 56},
        {"patch": 4},
        {"ratio": 2.5},
        {"bias": False},
        {"depths": [3, 2]},
        {"depths": [1, 1, 2]},
        {"width": 24, "ratio": 2.0},
        {"width": 6, "side": 16, "depths": [2, 1], "bias": False},
    ],
)
def test_the_values_that_the_checkpoint_was_built_with_are_found(trained_with):
    idle = {f"option_{number}": number for number in range(60)}
    found, outcome, _ = searched(lambda: Vision(**trained_with), lambda: Vision(**idle))
    assert found == trained_with and not outcome.left


def test_heads_that_must_divide_the_width_are_named_and_given_no_value():
    found, outcome, names = searched(lambda: Vision(width=16, heads=2), Vision)
    assert found == {"width": 16} and [names[at] for at in outcome.companions] == ["heads"]


def test_a_part_that_was_built_first_is_searched_and_equal_causes_are_both_told():
    def model(sizes, past):
        return lambda: Joined(Recurrent(sizes), argparse.Namespace(data={"past": past, "future": 1}))

    old, new = model(Sizes(7, 3, True), 4), model(Sizes(), 2)
    found, outcome, names = searched(old, new)
    assert found == {
        "encoder.sizes.hidden": 7,
        "encoder.sizes.layers": 3,
        "encoder.sizes.both_ways": True,
        "data.past": 4,
    }
    assert outcome.rivals[names.index("data.past")] == [{names.index("data.future"): 3}]


def test_a_saved_value_decides_between_equal_causes():
    def model(future):
        return lambda: Joined(nn.Identity(), argparse.Namespace(data={"past": 2, "future": future}))

    assert searched(model(5), model(1), {"future": 5})[0] == {"data.future": 5}


class Popping(nn.Module):
    def __init__(self, args, head):
        super().__init__()
        self.out = nn.Linear(args.width * len(args.words), head.pop("classes"))


def test_entries_that_are_gone_from_a_config_since_the_call_are_given_again():
    def model(width, classes):
        args = argparse.Namespace(width=width, words=["a", "b"])
        built = Popping(args, {"classes": classes})
        del args.words
        return built

    assert searched(lambda: model(3, 7), lambda: model(4, 5))[0] == {"width": 3, "head.classes": 7}


@pytest.mark.parametrize(
    ("words", "origin"),
    [
        (["+model.net.width=8", "data.width=4"], "model.net.width"),
        (["--width=8"], "--width"),
        (["encoder.width=8", "decoder.width=8"], None),
        (["line_width=8"], None),
    ],
)
def test_an_override_is_the_origin_of_its_value(monkeypatch, words, origin):
    monkeypatch.setattr("sys.argv", ["train.py", *words])
    assert origins.origin("width", 8) == origin


def test_a_global_constant_is_a_setting_and_is_left_as_it_was():
    def grey():
        with mock.patch.dict(globals(), CHANNELS=1):
            return Vision()

    assert searched(grey, Vision)[0] == {"CHANNELS": 1} and CHANNELS == 3


def test_a_layer_that_the_script_replaced_is_blamed_on_no_setting():
    def replace_patches(model):
        model.patches = nn.Conv2d(3, 12, 2)

    assert searched(Vision, Vision, then=replace_patches)[0] is None


def test_the_search_stops_at_its_bound(monkeypatch):
    monkeypatch.setattr(search, "MAX_REBUILDS", 2)
    assert searched(lambda: Vision(width=18), Vision)[0] is None
