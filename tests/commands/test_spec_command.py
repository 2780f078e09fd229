"""A diff against a frozen spec gives the verdict of its source."""

import json
from pathlib import Path

import jsonschema
import pytest
import torch
import yaml
from hypothesis import given
from hypothesis import strategies as st

from ckptcheck.targets.spec_syntax import expand, fold
from tests.models import LanguageModel, copy_fixtures, save, words, write, write_dictionary
from tests.support import ROOT, ask

SCHEMA = json.loads((ROOT / "ckptcheck/schemas/spec.schema.json").read_text())


def freeze(target, *flags, output="specs/model.yaml"):
    Path(output).parent.mkdir(exist_ok=True)
    ask("spec", target, "-o", output, *flags).assert_clean()
    table = yaml.safe_load(Path(output).read_text(encoding="utf-8"))
    jsonschema.validate(table, SCHEMA)
    return table


def verdict(*words):
    answer = ask("diff", *words)
    return answer.status, [(f["rule"], f["severity"], sorted(f["keys"])) for f in answer.alarms]


@given(
    st.dictionaries(
        st.lists(st.sampled_from(["a", "0", "1", "2", "4", "01"]), min_size=1, max_size=4).map(".".join),
        st.booleans(),
    )
)
def test_folded_names_expand_to_the_same_names(entries):
    folded = fold(entries)
    unfolded = [(name, entry) for pattern, entry in folded.items() for name in expand("", pattern, 999)]
    assert sorted(unfolded) == sorted(entries.items())


def test_layers_are_folded_and_a_dictionary_is_referred_to():
    save("new/model.pt", LanguageModel(depth=12))
    write_dictionary("new/dict.txt", words(33))
    table = freeze("new")
    assert len(table["tensors"]) == 11
    assert table["tensors"]["layers.{0..11}.qkv.weight"] == [24, 8]
    ((name, size),) = table["sizes"].items()
    assert table["tensors"]["lm_head.weight"] == [name, 8]
    assert size["vocab"] == "../new/dict.txt"


@pytest.mark.parametrize("output", ["specs/model.yaml", "model.json"])
@pytest.mark.parametrize(
    "change", [{}, {"dim": 16}, {"vocab": 40}, {"depth": 3}, {"depth": 1}, {"stack": "blocks"}]
)
def test_the_verdict_is_that_of_the_source(change, output):
    save("new/model.pt", LanguageModel())
    write_dictionary("new/dict.txt", words(33))
    freeze("new", output=output)
    save("run/old.pt", LanguageModel(**change))
    assert verdict("run/old.pt", output) == verdict("run/old.pt", "new")
    assert verdict("run/old.pt", output)[0] == bool(change)


def test_names_and_dtypes_that_yaml_would_misread_come_back():
    odd = ["1e5", "null", "a: b", "é", "*", "no", "7"]
    save("m.pt", {name: torch.zeros(2) for name in odd} | {"steps": torch.tensor(1)})
    assert freeze("m.pt")["tensors"]["steps"] == {"shape": [], "dtype": "int64"}
    ask("diff", "m.pt", "specs/model.yaml").assert_clean()


@pytest.mark.parametrize("with_tensors", [True, False])
def test_a_dictionary_rebuilt_in_place_is_caught(with_tensors):
    save("run/old.pt", LanguageModel())
    write_dictionary("new/dict.txt", words(33))
    write_dictionary("kept/dict.txt", words(33))
    if with_tensors:
        save("new/model.pt", LanguageModel())
    freeze("new")
    ask("diff", "run/old.pt", "specs/model.yaml").assert_clean()
    write_dictionary("new/dict.txt", words(33)[::-1])
    assert "frozen" in ask("diff", "run/old.pt", "specs/model.yaml").only("vocab-order")["message"]
    with_old = ask("diff", "run/old.pt", "specs/model.yaml", "--old-vocab", "kept")
    assert with_old.only("vocab-order")["data"]["moved"] == 32
    write_dictionary("new/dict.txt", words(40)[::-1])
    ask("diff", "run/old.pt", "specs/model.yaml").only("vocab-size")


def test_a_data_bin_keeps_the_roles_of_its_dictionaries():
    copy_fixtures()
    for folder, status in (("old-bin", 0), ("data-bin", 1)):
        freeze(folder, output=f"{folder}.yaml")
        assert verdict("old.pt", f"{folder}.yaml") == verdict("old.pt", folder)
        assert verdict("old.pt", folder)[0] == status


def test_settings_are_frozen_without_paths_or_secrets():
    config = "model: {num_heads: 4, activation: gelu}\nhub_token: secret\nsave_dir: /runs/a\nlr: 0.1\n"
    table = freeze(write("config.yaml", config))
    assert table["settings"] == {"model": {"num_heads": 4, "activation": "gelu"}, "lr": 0.1}
    for heads, rules in ((4, []), (2, ["setting-changed"])):
        save("old.pt", {"model": LanguageModel().state_dict(), "config": {"num_heads": heads}})
        assert ask("diff", "old.pt", "specs/model.yaml").rules == rules


def test_a_loader_forgives_what_the_spec_says_that_it_does():
    spec = {
        "tensors": {
            "body.norm.weight": [2],
            "body.table": [3],
            "head": [3],
            "body.ids": {"shape": "any", "optional": True},
        },
        "ties": [["body.table", "head"]],
        "loader": {"prefix": "body", "renames": {"norm.gamma": "norm.weight"}, "drops": ["cls.*"]},
    }
    save("old.pt", {"norm.gamma": torch.ones(2), "table": torch.ones(3), "cls.bias": torch.ones(5)})
    ask("diff", "old.pt", write("m.json", json.dumps(spec))).assert_clean()
    assert freeze("m.json")["loader"] == spec["loader"]
    assert ask("diff", "old.pt", write("m.json", json.dumps(spec | {"loader": {}}))).status == 1


@pytest.mark.parametrize(
    ("output", "says"),
    [
        ("kept.yaml", "--force"),
        ("m.pt", "replace the input"),
        ("a.toml", "YAML"),
        ("absent/../a.yaml", "no such file"),
    ],
)
def test_nothing_is_replaced_unasked(output, says):
    save("m.pt", LanguageModel())
    write("kept.yaml", "mine")
    answer = ask("spec", "m.pt", "-o", output)
    assert (answer.status, says in answer["reason"]) == (2, True)
    assert Path("kept.yaml").read_text() == "mine"
    assert sorted(path.name for path in Path().iterdir()) == ["kept.yaml", "m.pt"]


def test_force_does_not_replace_a_file_of_the_target():
    text = json.dumps({"model": {"num_layers": 2}})
    write("run/config.json", text)
    answer = ask("spec", "run", "-o", "run/config.json", "--force")
    assert (answer.status, "replace the input" in answer["reason"]) == (2, True)
    assert Path("run/config.json").read_text() == text


def test_a_later_version_is_refused_by_name():
    save("m.pt", LanguageModel())
    answer = ask("diff", "m.pt", write("m.yaml", "version: 2\ntensors: {a: [1]}\nnovelty: 1\n"))
    assert "version 2" in answer["reason"]
