"""A training config against the settings that were saved with the checkpoint."""

import argparse
import json

import pytest

from tests.models import LanguageModel, save, words, write, write_dictionary
from tests.support import ask

SAVED = {"d_model": 8, "nhead": 2, "n_layers": 2, "activation": "gelu", "rope_theta": 10000.0}
SAVED |= {"norm_first": True, "lr": 0.1, "batch_size": 8, "dropout": 0.1, "flavour": "plain"}


@pytest.fixture(autouse=True)
def _checkpoint(_in_empty_folder):
    save("old.pt", {"model": LanguageModel().state_dict(), "args": argparse.Namespace(**SAVED)})


def changed(answer):
    return {f["data"]["setting"]: (f["data"]["checkpoint"], f["data"]["target"]) for f in answer.alarms}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("new.yaml", "model:\n  init_args:\n    num_heads: 4\n    hidden_size: 8\n"),
        ("new.yml", "\ufeffheads: 4\r\nmodel:\r\n\r\n  num_heads: ${heads}\r\n"),
        ("new.json", '{"Model": {"numHeads": 4}}'),
        ("new.toml", "[model]\nnum-heads = 4\n"),
        ("new.cfg", "n_head: 4\nlr: 1\n"),
    ],
)
def test_a_setting_is_found_in_any_format_spelling_and_nesting(name, text):
    assert list(changed(ask("diff", "old.pt", write(name, text))).values()) == [(2, 4)]


def test_every_change_is_reported_at_once():
    changes = {"nhead": 4, "n_layers": 3, "activation": "relu", "rope_theta": 5e5, "norm_first": False}
    answer = ask("diff", "old.pt", write("new.json", json.dumps(SAVED | changes)))
    assert changed(answer) == {name: (SAVED[name], value) for name, value in changes.items()}


def test_training_settings_and_other_spellings_of_a_value_are_quiet():
    text = "lr: 3e-4\nbatch_size: 64\nactivation: torch.nn.GELU\nrope_theta: 1e4\nnorm_first: yes\n"
    ask("diff", "old.pt", write("new.yaml", text + "teacher:\n  n_layers: 24\n")).assert_clean()


def test_run_settings_that_sound_like_the_model_are_quiet():
    run = {
        "share_memory": False,
        "sync_batchnorm": False,
        "doc_stride": 128,
        "stride": 64,
        "length_norm": False,
    }
    run |= {"grad_norm": 1, "activation_checkpointing": False, "num_freeze_layers": 2, "data_norm": 0}
    save("old.pt", {"model": LanguageModel().state_dict(), "cfg": SAVED | run})
    ask("diff", "old.pt", write("new.json", json.dumps(SAVED | dict.fromkeys(run, 3)))).assert_clean()


def test_a_setting_of_unknown_meaning_is_said_to_be_unjudged():
    answer = ask("diff", "old.pt", write("new.yaml", "nhead: 2\nflavour: spicy\n"))
    answer.assert_clean()
    assert answer.skips("flavour (plain, now spicy)")


def test_the_encoders_depth_is_not_the_decoders():
    save("old.pt", {"model": LanguageModel().state_dict(), "cfg": {"encoder_layers": 6, "decoder_layers": 2}})
    answer = ask("diff", "old.pt", write("new.yaml", "encoder: {num_layers: 6}\ndecoder: {num_layers: 3}\n"))
    assert changed(answer) == {"decoder.num_layers": (2, 3)}


def test_hydra_groups_and_overrides_are_followed():
    write("conf/config.yaml", "defaults:\n  - model: small\n  - _self_\nlr: 1\n")
    write("conf/model/small.yaml", "nhead: 2\n")
    write("conf/model/big.yaml", "nhead: 16\n")
    ask("diff", "old.pt", "conf/config.yaml").assert_clean()
    assert changed(ask("diff", "old.pt", "conf/config.yaml", "--", "model=big")) == {"nhead": (2, 16)}
    assert changed(ask("diff", "old.pt", "conf/config.yaml", "--arg", "model.nhead=4")) == {"nhead": (2, 4)}


def test_a_saved_hydra_run_is_found_in_its_folder():
    write("run/.hydra/config.yaml", "model:\n  nhead: 4\n")
    assert changed(ask("diff", "old.pt", "run")) == {"nhead": (2, 4)}


def test_configs_that_inherit_in_a_circle_are_refused():
    assert ask("diff", "old.pt", write("a.yaml", "_base_: a.yaml\nnhead: 2\n")).status == 2


def test_the_dictionary_that_the_config_names_is_checked():
    write_dictionary("data/dict.txt", words(60))
    answer = ask("diff", "old.pt", write("conf/new.yaml", "nhead: 2\ndata_dir: data\nvocab: gone/v.txt\n"))
    assert answer.only("vocab-size")["data"]["target"] == 64
    assert answer.skips("gone/v.txt")


def test_a_setting_that_explains_shapes_is_one_finding_with_them():
    save(
        "new.pt",
        {
            "model": LanguageModel(dim=12, depth=3).state_dict(),
            "args": SAVED | {"d_model": 12, "n_layers": 3},
        },
    )
    answer = ask("diff", "old.pt", "new.pt")
    assert {f["rule"]: f["data"]["setting"] for f in answer.alarms} == {
        "shape-mismatch": "d_model",
        "missing-keys": "n_layers",
    }


def test_nothing_to_compare_is_not_a_pass():
    assert ask("diff", save("bare.pt", LanguageModel()), write("new.yaml", "nhead: 2\n")).status == 2


def test_an_option_that_the_target_cannot_use_is_mentioned():
    assert ask("diff", "old.pt", "old.pt", "--class", "AutoModel").skips("--class")


def test_an_unread_base_is_reported_for_a_config_beside_a_dictionary():
    write("new/config.yaml", "_BASE_: gone.yaml\nnhead: 2\n")
    write_dictionary("new/dict.txt", words(33))
    assert ask("diff", "old.pt", "new").skips("gone.yaml")


def test_a_change_is_placed_at_its_line_or_in_the_command():
    config = write("new.yaml", "lr: 1\nmodel:\n  nhead: 4\n  activation: gelu\n")
    answer = ask("diff", "old.pt", config, "--", "model.activation=relu")
    assert {finding["message"] for finding in answer.alarms} == {
        "nhead is 2 in the checkpoint and 4 in new.yaml:3",
        "activation is gelu in the checkpoint and relu in the command",
    }
