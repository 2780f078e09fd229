"""Questions that newcomers asked of the manual's example files."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from tests.models import write
from tests.support import ROOT, ask


@pytest.fixture(autouse=True)
def examples():
    shutil.copytree(ROOT / "fixtures", ".", dirs_exist_ok=True)


def test_an_empty_model_table_changes_no_setting():
    assert "setting-changed" not in ask("diff", "old.pt", write("p.yaml", "model: {}\nlr: 1\n")).rules


def test_the_dictionaries_of_two_data_sets_are_compared_without_an_alarm():
    findings = ask("vocab", "old-bin", "data-bin")["findings"]
    assert [(each["rule"], each["severity"]) for each in findings] == [("vocab-order", "note")] * 2


def test_a_config_with_trls_keys_has_its_rows_encoded():
    write("sft.yaml", "model_name_or_path: chat/base\ndataset_name: chat/chats.jsonl\nmax_length: 32\n")
    finding = ask("launch", "sft.yaml").only("too-long")
    assert finding["severity"] == "warning" and finding["data"]["count"] == 5


def test_a_tokenizer_that_lacks_the_checkpoints_last_token_is_a_warning():
    shutil.copytree("chat/base", "shorter", ignore=shutil.ignore_patterns("model.*", "config.json"))
    assert ask("diff", "chat/base", "shorter").rules == []
    tokenizer = json.loads(Path("shorter/tokenizer.json").read_text())
    last = max(tokenizer["model"]["vocab"], key=tokenizer["model"]["vocab"].get)
    del tokenizer["model"]["vocab"][last]
    write("shorter/tokenizer.json", json.dumps(tokenizer))
    finding = ask("diff", "chat/base", "shorter").only("vocab-size")
    assert finding["severity"] == "warning" and f"was trained with: {last!r}" in finding["message"]


@pytest.mark.parametrize(
    ("positions", "tokens", "rules"), [(8, 30, []), (7, 30, ["too-long"]), (8, 15, ["id-out-of-range"])]
)
def test_data_meets_the_config_that_a_fresh_model_is_built_from(positions, tokens, rules):
    np.save("train_ids.npy", np.arange(16).reshape(2, 8))
    config = {"model_type": "bert", "vocab_size": tokens, "max_position_embeddings": positions}
    write("bert.json", json.dumps(config))
    words = ("python", "pretrain.py", "--train_data", "train_ids.npy", "--model_generator", "bert.json")
    assert ask("launch", "--", *words).rules == rules
