import json

import pytest

from tests.models import LanguageModel, save, words, write, write_dictionary
from tests.support import ask

SPEC = """\
sizes:
  vocab: {vocab: ../dict.txt}
  dim: 8
tensors:
  embed_tokens.weight: [vocab, dim]
  layers.{0..1}.up.weight: {shape: [20, dim], dtype: float32}
  lm_head.bias: [vocab]
partial: true
"""


@pytest.fixture(autouse=True)
def _files(_in_empty_folder):
    save("run/m.pt", LanguageModel())
    write_dictionary("dict.txt", words(33))


@pytest.mark.parametrize("text", [SPEC, "\ufeff" + SPEC.replace("\n", "\r\n")])
@pytest.mark.parametrize("name", ["model.yaml", "model.txt"])
def test_a_spec_that_fits_passes_and_says_what_it_left_out(text, name):
    answer = ask("diff", "run/m.pt", write(f"specs/{name}", text))
    answer.assert_clean()
    assert answer.skips("partial")


def test_json_and_toml_and_a_folder_say_the_same():
    write("a/m.json", json.dumps({"tensors": {"lm_head.bias": [36]}, "partial": True}))
    write("b/m.toml", 'partial = true\n[tensors]\n"lm_head.bias" = [36]\n')
    for target in ("a/m.json", "b/m.toml", "a", "b"):
        assert ask("diff", "run/m.pt", target).only("shape-mismatch")["keys"] == ["lm_head.bias"]


def test_a_grown_dictionary_is_named_as_the_cause():
    write_dictionary("dict.txt", words(40))
    finding = ask("diff", "run/m.pt", write("specs/m.yaml", SPEC)).only("vocab-size")
    assert "dict.txt gives 44" in finding["message"]
    assert finding["keys"] == ["embed_tokens.weight", "lm_head.bias"]


def test_a_changed_size_goes_by_its_name_in_the_spec():
    answer = ask("diff", "run/m.pt", write("specs/m.yaml", SPEC.replace("dim: 8", "dim: 16")))
    assert answer.only("shape-mismatch")["message"].startswith("dim is 8")


def test_a_range_includes_its_last_number():
    answer = ask("diff", "run/m.pt", write("specs/m.yaml", SPEC.replace("0..1", "0..2")))
    assert answer.only("missing-keys")["keys"] == ["layers.2.up.weight"]


@pytest.mark.parametrize(
    ("was", "now", "says"),
    [
        ("partial", "partal", "write 'partial'"),
        ("[vocab, dim]", "[vocab, dimm]", "write 'dim'"),
        ("float32", "float23", "unknown dtype"),
        ("0..1", "3..1", "backwards"),
        ("0..1", "0..99999999", "past the limit"),
        ("dim: 8", "dim: [8", "not valid YAML"),
        ("dim: 8", "dim: &a [*a]", "refers to itself"),
        ("../dict.txt", "../dict.text", "does not exist"),
    ],
)
def test_a_mistake_in_a_spec_is_one_clear_refusal(was, now, says):
    answer = ask("diff", "run/m.pt", write("specs/m.yaml", SPEC.replace(was, now)))
    assert answer.status == 2
    assert says in answer["reason"]
