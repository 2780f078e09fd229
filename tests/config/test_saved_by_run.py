"""The config that a run saved stands in for the settings that its checkpoint lacks."""

import pytest
import torch
from safetensors.torch import save_file

from tests.models import save, write
from tests.support import ask

pytestmark = pytest.mark.usefixtures("_in_empty_folder")

WEIGHTS = {"net.0.weight": torch.zeros(6, 4), "net.1.weight": torch.zeros(3, 6)}
CONFIG = "MODEL:\n  net:\n    first_size: 6\n    num_heads: 2\n"
LIGHTNING = {"pytorch-lightning_version": "2.5.0"}


def checkpoint(path, **entries):
    write(path, "")
    return save(path, {"state_dict": WEIGHTS, **entries})


@pytest.mark.parametrize(
    ("weights", "config", "entries"),
    [
        ("run/checkpoints/last.ckpt", "run/.hydra/config.yaml", {}),
        ("run/lightning_logs/version_0/checkpoints/a.ckpt", "run/.hydra/config.yaml", LIGHTNING),
        ("logs/version_3/checkpoints/last.ckpt", "logs/version_3/config.yaml", LIGHTNING),
        ("logs/version_3/checkpoints/last.ckpt", "logs/version_3/hparams.yaml", LIGHTNING),
        ("output/model_final.pth", "output/config.yaml", {"iteration": 9}),
    ],
)
def test_the_runs_config_is_compared_and_named(weights, config, entries):
    checkpoint(weights, **entries), write(config, CONFIG)
    assert ask("diff", weights, write("new.yaml", CONFIG))["complete"]
    finding = ask("diff", weights, write("new.yaml", CONFIG.replace("6", "12"))).only("setting-changed")
    assert finding["severity"] == "error"
    assert f"first_size is 6 in {config}" in finding["message"]


def test_a_size_that_another_setting_shares_is_only_a_warning():
    checkpoint("run/last.ckpt"), write("run/.hydra/config.yaml", CONFIG + "    window_size: 6\n")
    answer = ask("diff", "run/last.ckpt", write("new.yaml", CONFIG + "    window_size: 7\n"))
    assert answer.only("setting-changed")["severity"] == "warning"


@pytest.mark.parametrize("config", ["checkpoints/config.yaml", "config.yaml"])
def test_a_config_that_merely_lies_nearby_is_not_the_runs(config):
    checkpoint("checkpoints/last.ckpt", **LIGHTNING), write(config, CONFIG)
    assert not ask("diff", "checkpoints/last.ckpt", write("new.yaml", CONFIG))["complete"]


def test_the_runs_config_compared_with_itself_earns_no_pass_but_shows_overrides():
    words = ("diff", checkpoint("run/last.ckpt"), write("run/.hydra/config.yaml", CONFIG))
    assert not ask(*words)["complete"]
    assert ask(*words, "--", "MODEL.net.num_heads=4").rules == ["setting-changed"]


def test_what_the_checkpoint_holds_outweighs_a_file():
    checkpoint("run/last.ckpt", hyper_parameters={"num_heads": 2})
    write("run/.hydra/config.yaml", "model:\n  num_heads: 8\n")
    ask("diff", "run/last.ckpt", write("new.yaml", "model:\n  num_heads: 2\n")).assert_clean()


def test_a_damaged_saved_config_is_named_and_passed_over():
    checkpoint("run/last.ckpt", arch="a"), write("run/.hydra/config.yaml", "model: [\n")
    assert ask("diff", "run/last.ckpt", write("new.yaml", "arch: a\n")).skips("not valid YAML")


def test_top_level_entries_and_kohyas_metadata_are_settings():
    write("train.py", "")
    checkpoint("old.pth", arch="resnet18", epoch=3)
    answer = ask("launch", "--", "python", "train.py", "--arch", "vgg11", "--resume", "old.pth")
    assert answer.only("setting-changed")["data"]["checkpoint"] == "resnet18"
    save_file(WEIGHTS, "lora.safetensors", {"ss_network_alpha": "4.0", "ss_learning_rate": "0.1"})
    answer = ask("diff", "lora.safetensors", write("new.toml", "network_alpha = 8\nlearning_rate = 1\n"))
    assert answer.only("setting-changed")["data"]["checkpoint"] == 4
