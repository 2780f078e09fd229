"""Configs that need no Hydra: origins, inheritance, the command line and plain references."""

import pytest

from ckptcheck.config.flags import flag_settings, overridden
from ckptcheck.config.loading import Invocation, load_config
from ckptcheck.config.options import Options
from ckptcheck.config.references import resolved
from ckptcheck.config.tree import ConfigFile
from ckptcheck.records.errors import CannotCheck
from ckptcheck.records.source import Source
from tests.models import write
from tests.support import ask

pytestmark = pytest.mark.usefixtures("no_hydra")


def load(path, *words, **given):
    return load_config(ConfigFile(Source(path)), Invocation(Options.of(words), **given))


@pytest.mark.parametrize(
    ("name", "text", "line"),
    [
        ("a.yaml", "model:\n  head:\n    dim: 1\n  dim: 2\n", 4),
        ("a.yaml", "\ufeff# dim: 3\r\nshared: &s\r\n  dim: 2\r\n\r\nmodel:\r\n  <<: *s\r\n", 3),
        ("a.json", '{\n\t"dim": 1,\n\t"model": {\n\t\t"dim": 2\n\t}\n}', 4),
        ("a.toml", "dim = 1\n[model.head]\ndim = 1\n[model]\ndim = 2\n", 5),
    ],
)
def test_a_value_knows_its_line_among_namesakes(name, text, line):
    config = load(write(name, text))
    assert (config.get(("model", "dim")), config.origin(("model", "dim")).label) == (2, f"{name}:{line}")


def test_the_last_base_the_file_and_the_command_win_in_that_order():
    write("one.yaml", "a: 1\nb: 1\nc: 1\nd: 1\ne: 1")
    write("two.yaml", "b: 2\nc: 2\nd: 2")
    config = load(write("top.yaml", "_base_: [one.yaml, two.yaml]\nc: 3\nd: 3"), "d=4", "~e")
    assert config.values == {"a": 1, "b": 2, "c": 3, "d": 4}
    places = [config.origin((key,)).label for key in "abcd"]
    assert places == ["one.yaml:1", "two.yaml:1", "top.yaml:2", "the command"]


def test_references_follow_the_command_line_and_the_environment():
    text = (
        "MODEL: {DIM: 1, FF: '${.DIM}'}\nrun: ${oc.env:OUT}/${MODEL.FF}/${now:%H}\nc: ${oc.env:NO,x}\nd: ${d}"
    )
    config = load(write("a.yaml", text), "MODEL.DIM", "8", environment={"OUT": "o"})
    assert config.values == {"MODEL": {"DIM": 8, "FF": 8}, "run": "o/8/${now:%H}", "c": "x", "d": "${d}"}


@pytest.mark.parametrize("form", ["'" + "${aN}" * 10 + "'", "[" + "'${aN}'," * 10 + "]"])
@pytest.mark.parametrize("first", ["xxxxxxxxxx", "''"])
def test_nested_references_are_refused(form, first):
    lines = [f"a{n + 1}: {form.replace('N', str(n))}" for n in reversed(range(10))]
    answer = ask("launch", write("a.yaml", "\n".join([*lines, f"a0: {first}"])))
    assert answer.status == 2 and "references are expanded" in answer["reason"]


def test_a_saved_reference_is_resolved_unless_it_is_too_large():
    saved = {"a0": "x", **{f"a{n + 1}": f"${{a{n}}}" * 10 for n in range(10)}}
    assert resolved(saved, ("a1",), saved["a1"]) == "x" * 10
    assert resolved(saved, ("a10",), saved["a10"]) == saved["a10"]


def test_what_only_hydra_can_follow_leaves_open_whatever_it_may_replace():
    write("model/small.yaml", "dim: 1")
    write("experiment/wide.yaml", "# @package _global_\ndefaults:\n  - override /model: wide\nseed: 2")
    write("train.yaml", "defaults:\n  - model: small\n  - experiment: null\nlr: 3")
    assert load("train.yaml").values == {"model": {"dim": 1}, "lr": 3}
    config = load("train.yaml", "experiment=wide")
    assert config.values == {"model": {"dim": "???"}, "seed": 2, "lr": 3}
    [gap] = config.skipped
    assert "override /model: wide" in gap.what and "install hydra-core" in gap.why


def test_a_base_that_is_no_table_is_named():
    write("list.yaml", "[1]")
    with pytest.raises(CannotCheck, match=r"list\.yaml is not a table"):
        load(write("a.yaml", "_BASE_: list.yaml"))


def test_flags_become_settings_in_every_form():
    words = "-a big --max-epoch 3 --lr=0.1 --fp16 --shift -1 --langs de en +model.dim=8 sizes=[1,2] ~gone"
    assert flag_settings(words.split(), {"-a": "--arch"}) == {
        "arch": "big",
        "max_epoch": 3,
        "lr": 0.1,
        "shift": -1,
        "langs": ["de", "en"],
        "fp16": True,
        "model.dim": 8,
        "sizes": [1, 2],
    }


def test_a_bare_name_overrides_the_one_setting_of_that_name_in_a_copy():
    settings = {"text": {"dim": 1, "heads": 1}, "vision": {"dim": 1}}
    changed = overridden(settings, {"heads": 2, "dim": 3, "vision.dim": 4})
    assert changed == {"text": {"dim": 1, "heads": 2}, "vision": {"dim": 4}, "dim": 3}
    assert settings["text"]["heads"] == 1
