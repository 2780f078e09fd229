"""A spec is committed, so it names a Hub model and not its author's cache."""

import json
import os
from pathlib import Path

import pytest
import yaml

from tests.shell.files import weights, write
from tests.support import ask

COMMIT = "0a1b2c"


def cache(home, name, tokens="abcd"):
    folder = f"{home}/models--{name.replace('/', '--')}"
    write(f"{folder}/refs/main", COMMIT)
    write(f"{folder}/snapshots/{COMMIT}/vocab.json", json.dumps({t: n for n, t in enumerate(tokens)}))
    return f"{folder}/snapshots/{COMMIT}"


@pytest.fixture(autouse=True)
def _authors_cache(_in_empty_folder, monkeypatch):
    monkeypatch.setenv("HF_HUB_CACHE", os.path.abspath("author"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    weights("a.pt")


def move_cache(monkeypatch):
    os.rename("author", "runner")
    monkeypatch.setenv("HF_HUB_CACHE", os.path.abspath("runner"))


@pytest.mark.parametrize(("name", "target"), [("lab/tiny", "lab/tiny"), ("gpt2", f"hf://gpt2@{COMMIT}")])
def test_a_hub_model_is_recorded_by_name_and_found_in_another_cache(name, target, monkeypatch):
    cache("author", name)
    assert ask("spec", target, "-o", "spec.yaml").status == 0
    (size,) = yaml.safe_load(Path("spec.yaml").read_text())["sizes"].values()
    assert size["vocab"] == f"hf://{name}@{COMMIT}/vocab.json"
    move_cache(monkeypatch)
    assert ask("diff", "a.pt", "spec.yaml").status == 0
    cache("runner", name, "abcde")
    assert ask("diff", "a.pt", "spec.yaml").only("vocab-size")


def test_a_stored_path_into_a_cache_opens_there_and_in_another_cache(monkeypatch):
    folder = cache("author", "lab/tiny")
    sizes = {"vocab": {"vocab": f"{folder}/vocab.json"}}
    write("spec.yaml", json.dumps({"version": 1, "sizes": sizes, "tensors": {"embed.weight": ["vocab", 2]}}))
    assert ask("diff", "a.pt", "spec.yaml").status == 0
    move_cache(monkeypatch)
    assert ask("diff", "a.pt", "spec.yaml").status == 0
