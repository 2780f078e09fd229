"""No word dismisses a setting: only an exact name is harmless, or an error without evidence."""

import json
import re
from dataclasses import fields
from pathlib import Path

import pytest

from ckptcheck.config import setting_names
from ckptcheck.config.setting_names import kind_of, name_of
from ckptcheck.conventions.resuming import RESUME_SETTINGS
from tests.models import LanguageModel, save, write
from tests.support import ask

pytestmark = pytest.mark.usefixtures("_in_empty_folder")


def diff(saved, new):
    save("old.pt", {"model": LanguageModel().state_dict(), "cfg": saved})
    return ask("diff", "old.pt", write("new.json", json.dumps(new)))


def gaps(answer):
    return [(skip["code"], skip["what"]) for skip in answer["skipped"] if skip["matters"]]


@pytest.mark.parametrize("name", ["norm_topk_prob", "noise_dim", "init_channels", "mtp_num_layers", "loss_x"])
def test_an_unknown_name_is_a_warning_in_the_models_table_and_a_gap_elsewhere(name):
    inside = diff({"model": {"heads": 2, name: 101}}, {"model": {"heads": 2, name: 102}})
    assert inside.only("setting-changed")["severity"] == "warning"
    outside = diff({"heads": 2, name: 101}, {"heads": 2, name: 102})
    outside.assert_clean()
    assert gaps(outside) == [("setting", f"{name} (101, now 102)")]


def test_a_table_is_not_dismissed_for_a_word_in_its_name():
    answer = diff(*({"model": {"loss_head": {"num_heads": heads}}} for heads in (2, 4)))
    assert answer.only("setting-changed")["severity"] == "error"


def test_new_training_settings_are_complete_and_quiet():
    run = ("lr", "batch_size", "recompute_num_layers", "apply_rope_fusion", "no_save", "encoder_layerdrop")
    old = {"heads": 2, "where": "runs/a", "optimizer": {"eps": 1}, **dict.fromkeys(run, 1)}
    new = {"heads": 2, "where": "runs/b", "optimizer": {"eps": 2}, "seed": 3, **dict.fromkeys(run, 2)}
    answer = diff(old, new)
    answer.assert_clean()
    assert answer["complete"]


@pytest.mark.parametrize("value", [12, "${now:%H}"])
def test_a_setting_that_met_no_saved_one_leaves_the_answer_incomplete(value):
    answer = diff({"heads": 2}, {"model": {"heads": 2, "net": {"fanout": value}}})
    assert gaps(answer) == [("setting", "model.net.fanout")]
    assert "1 of 2 model settings of new.json, and no tensor" in answer["checked"]


def test_a_config_that_says_nothing_of_the_model_is_incomplete():
    assert not diff({"heads": 2, "lr": 1}, {"lr": 2})["complete"]


@pytest.mark.parametrize("unset", [None, {}])
def test_a_table_that_is_filled_in_or_emptied_is_a_change(unset):
    sides = [{"model": {"heads": 2, "rope_scaling": table}} for table in (unset, {"factor": 4.0})]
    assert diff(*sides).rules == diff(*reversed(sides)).rules == ["setting-changed"]


def test_another_network_on_the_hub_is_not_taken_for_a_new_path():
    assert not diff(*({"heads": 2, "backbone": f"org/{name}"} for name in ("small", "large")))["complete"]


def test_data_that_is_gone_leaves_the_word_rows_unchecked():
    assert [code for code, _ in gaps(diff({"heads": 2}, {"heads": 2, "data": "gone"}))] == ["embedding-rows"]


def test_a_spec_keeps_no_text_of_an_unknown_setting():
    settings = {"model": {"activation": "gelu", "share_key": "hunter2", "gate_prob": 0.5}, "pin": 4711}
    save("old.pt", {"model": LanguageModel().state_dict(), "cfg": settings})
    assert ask("spec", "old.pt", "-o", "spec.json").status == 0
    kept = json.loads(Path("spec.json").read_text())["settings"]
    assert kept == {"model": {"activation": "gelu", "gate_prob": 0.5}}


def test_every_argument_of_the_trainer_and_of_a_resume_is_harmless():
    from transformers import Seq2SeqTrainingArguments

    names = [*(field.name for field in fields(Seq2SeqTrainingArguments)), *RESUME_SETTINGS]
    assert [name for name in names if kind_of(name_of([name])) != "training"] == []


@pytest.mark.parametrize("name", ["Qwen3MoeForCausalLM", "RobertaForMaskedLM", "LoRA"])
def test_a_change_that_moves_the_outputs_alarms_and_no_other_is_an_error(name):
    from tests.changed_settings import trials

    tried = list(trials(name, sample=8))
    assert {trial.harms for trial in tried} == {True, False}
    assert [trial for trial in tried if trial.is_missed or trial.is_false_error] == []


def test_a_job_takes_each_spelling_of_num_classes_for_a_count():
    spellings = [name for name, first in setting_names._ALIASES.items() if first == "num_classes"]
    assert "n_labels" in spellings
    assert [name for name in spellings if not re.fullmatch(setting_names.CLASS_COUNT, name)] == []
