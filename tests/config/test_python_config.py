"""A Python config gives the values that running it would, and is never run."""

from pathlib import Path

import pytest

from ckptcheck.config.python_config import PythonConfig
from ckptcheck.config.tree import MISSING
from ckptcheck.records.errors import CannotCheck
from ckptcheck.records.source import Source
from tests.models import LanguageModel, save, write
from tests.support import ask

pytestmark = pytest.mark.usefixtures("_in_empty_folder")

BASE = "width = 8\nmodel = dict(type='Net', backbone=dict(depth=18, stem=1), head=dict(num_classes=10))\n"


def values(text):
    return PythonConfig(Source(str(write("new.py", text)))).document


def test_assignments_give_what_python_does():
    text = """
names = ['a', 'b'] + ['c'] * 2
heads, width = 4, 2 ** 5
width *= 2
rate = -1 / 8
shared = dict(eps=1e-5)
model = dict(classes=len(names), inner=width // heads, norm=shared, **shared)
model['norm']['eps'] = 0.1
model.update(dict(act='gelu'), bias=None)
out = f'runs/{heads}-{names[0]}'
"""
    real = {}
    exec(text, {}, real)
    assert values("\ufeff" + text.replace("\n", "\r\n")) == real


@pytest.mark.parametrize(
    "text",
    [
        "x = open('ran', 'w')",
        "x = 1\nif unknown:\n    x = 2",
        "x = [1]\nx.append(open('ran', 'w'))",
        "x = dict(a=1)\nx[unknown] = 2",
        "x = 9 ** 9 ** 9",
        "x = 1 / 0",
    ],
)
def test_what_only_running_could_tell_stays_open(text):
    assert values(text) == {"x": MISSING}
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    "text",
    [
        "_base_ = ['base/net.py']\nmodel = dict(head=dict(num_classes={{_base_.width}}))",
        "_base_ = 'base/net.py'\n_base_.model.head.num_classes = _base_.width",
        "with read_base():\n    from .base.net import *\nmodel['head'].update(num_classes=width)",
    ],
)
def test_a_config_is_laid_over_its_base(text):
    write("base/net.py", BASE)
    model = {"type": "Net", "backbone": {"depth": 18, "stem": 1}, "head": {"num_classes": 8}}
    assert values(text) == {"width": 8, "model": model}


def test_a_table_may_replace_the_one_that_it_inherits():
    write("net.py", BASE)
    text = "_base_ = 'net.py'\nmodel = dict(backbone=dict(_delete_=True, depth=50))"
    assert values(text)["model"]["backbone"] == {"depth": 50}


@pytest.mark.parametrize(
    "text",
    [
        "x = (",
        "_base_ = 'new.py'",
        "x = [1]\n" + "x = [x, x]\n" * 60,
        "x = 'a' * 10 ** 12",
        "x = {}\nx['x'] = x",
    ],
)
def test_a_broken_or_boundless_config_is_refused(text):
    with pytest.raises(CannotCheck, match=r"new\.py"):
        values(text)


def test_diff_and_launch_compare_it_with_the_one_in_the_checkpoint():
    save("old.pth", {"state_dict": LanguageModel().state_dict(), "meta": {"cfg": BASE}})
    write("net.py", BASE)
    write("train.py", "def main(): ...\n")
    start = "_base_ = 'net.py'\nload_from = 'old.pth'\n"
    assert ask("diff", "old.pth", write("new.py", start))["complete"]
    write("new.py", start + "model = dict(\n    backbone=dict(depth=50))\n")
    assert ask("diff", "old.pth", "new.py").only("setting-changed")["data"]["checkpoint"] == 18
    assert ask("launch", "--", "python", "train.py", "new.py").only("setting-changed")["data"]["target"] == 50
    assert "train.py:NAME" in ask("diff", "old.pth", "train.py")["reason"]


def test_a_new_head_is_a_warning_where_the_loader_goes_on():
    save("old.pth", {"state_dict": LanguageModel().state_dict(), "meta": {"cfg": BASE}})
    new = write("new.py", BASE.replace("=10", "=3"))
    assert ask("diff", "old.pth", new).only("setting-changed")["severity"] == "warning"


def test_a_base_in_a_package_is_a_gap():
    save("old.pth", {"state_dict": LanguageModel().state_dict(), "meta": {"cfg": BASE}})
    answer = ask("diff", "old.pth", write("new.py", f"_base_ = 'mmdet::net.py'\n{BASE}"))
    assert answer.skips("mmdet::net.py") and not answer["complete"]


def test_a_head_that_keeps_the_old_classes_beside_a_changed_one_is_named():
    heads = "model = dict(type='N', backbone=None, box=dict(num_classes={}), mask=dict(num_classes={}))"
    save("old.pth", {"state_dict": LanguageModel().state_dict(), "meta": {"cfg": heads.format(80, 80)}})
    for classes, named in ((3, ["box.num_classes"]), (80, ["box.num_classes", "model.mask.num_classes"])):
        answer = ask("diff", "old.pth", write("new.py", heads.format(3, classes)))
        assert [finding["data"]["setting"] for finding in answer.of("warning")] == named
