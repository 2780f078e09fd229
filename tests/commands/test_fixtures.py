"""Questions that newcomers asked of the manual's example files."""

import shutil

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
