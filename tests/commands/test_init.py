"""`init` lists what a project runs, and `check` then passes unless there is a mistake."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from ckptcheck.commands.init import budget, project
from ckptcheck.files.text import read_toml
from ckptcheck.records.source import Source
from tests.shell.files import weights, write
from tests.support import ask, invoke

pytestmark = pytest.mark.skipif(not shutil.which("git"), reason="needs git")

TRAINS = """
import argparse
import torch

open("ran", "w")
parser = argparse.ArgumentParser()
parser.add_argument("--init-from", default={})
args = parser.parse_args()
model.load_state_dict(torch.load(args.init_from))
for batch in batches:
    model(batch).backward()
"""
HYDRA = """
import hydra

@hydra.main(config_path="conf", config_name="train", version_base=None)
def main(cfg):
    pass

if __name__ == "__main__":
    main()
"""
AXOLOTL = "base_model: lab/tiny\nsequence_len: 8\noutput_dir: outputs/sft\n"


@pytest.fixture(autouse=True)
def _repository(_in_empty_folder, monkeypatch):
    monkeypatch.setenv("HF_HUB_CACHE", os.path.abspath("no-cache"))
    for name in ("HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"):
        monkeypatch.delenv(name, raising=False)
    subprocess.run(["git", "init", "-q"], check=True)
    weights("base/a.pt")


def config():
    return read_toml(Source("ckptcheck.toml"))


def text():
    return Path("ckptcheck.toml").read_text(encoding="utf-8")


def listed(status=0):
    assert ask("init", "--force").status == 0
    answer = ask("check")
    assert answer.status == status
    return [entry["name"] for entry in answer["entries"]]


def test_scripts_are_told_by_their_content():
    command = "python train.py --load base/a.pt"
    write("go", f"#!/usr/bin/env bash\n{command}")
    write("big.job", f"#SBATCH --gres=gpu:1\n{command}")
    write("notes.txt", command)
    write("train_lint.sh", "ruff check .")
    assert listed() == ["launch big.job", "launch go"]


def test_a_trainers_config_is_listed_and_other_settings_are_not():
    write("configs/a.yml", AXOLOTL)
    write("configs/b.yaml", "model_name_or_path: lab/tiny\ntemplate: qwen\ndo_train: true\noutput_dir: o")
    write("configs/train.yaml", "site_name: docs")
    write("configs/cut.yaml", "base_model: [")
    assert listed() == ["launch configs/a.yml", "launch configs/b.yaml", "inspect base/a.pt"]


def test_gaps_are_accepted_for_their_entry_alone_and_a_new_kind_fails():
    write("sft.yaml", AXOLOTL)
    listed()
    assert config()["fail_on"] == "incomplete"
    assert "ignore" not in config() and "ignore" not in config()["inspect"][0]
    assert config()["launch"][0]["ignore"] == ["file"]
    assert "# not checked: lab/tiny (" in text()
    write("sft.yaml", f"{AXOLOTL}datasets:\n  - path: lab/chats\n")
    assert ask("check").status == 1


def test_a_mistake_is_not_accepted_even_in_an_ignored_folder():
    write(".gitignore", "base/")
    write("train.sh", "python train.py --load base/aa.pt")
    assert "fails now" in invoke("init").stdout
    assert ask("check").only("missing-file")["severity"] == "error"


def test_an_entry_point_is_listed_without_being_run_and_a_library_is_not():
    write("fit.py", TRAINS.format("'base/a.pt'"))
    write("train.py", "import torch\ndef step(model):\n    model.load_state_dict(torch.load('base/a.pt'))")
    assert listed() == ["launch fit.py"]
    assert not Path("ran").exists()


def test_a_program_takes_its_arguments_from_the_readme():
    write("fit.py", TRAINS.format(None))
    lines = [
        "--init-from \\\n  base/a.pt",
        "--init-from base/a.pt --lr 1",
        "--init-from <x>",
        "--init-from y.pt",
    ]
    write("README.md", "".join(f"```\n$ python fit.py {line}\n```\n" for line in lines))
    assert listed() == ["launch fit.py --init-from base/a.pt"]
    assert text().count("# [[launch]]") == 1 and '# args = ["--init-from", "y.pt"]' in text()


def test_a_hydra_tree_is_listed_by_its_roots():
    write("app.py", HYDRA)
    write("conf/train.yaml", "defaults:\n  - model: small\n  - _self_\ninit_from: base/a.pt")
    write("conf/tune.yaml", "defaults:\n  - model: small\n  - _self_\nload: base/a.pt")
    write("conf/model/small.yaml", AXOLOTL)
    assert listed() == ["launch app.py", "launch app.py --config-name tune"]


def test_what_a_script_starts_is_checked_through_it():
    write("all.sh", "bash inner.sh\naxolotl train sft.yaml")
    write("inner.sh", "python fit.py")
    write("fit.py", TRAINS.format("'base/a.pt'"))
    write("sft.yaml", AXOLOTL)
    assert listed() == ["launch all.sh"]


def test_what_a_run_writes_is_left_out():
    write(".gitignore", "runs/\n*.ckpt\n")
    write("sft.yaml", AXOLOTL)
    weights("runs/x/last.pt", "models/last.ckpt", "outputs/sft/checkpoint-4/model.safetensors")
    write("runs/x/copy.yaml", AXOLOTL)
    write("outputs/sft/copy.yaml", AXOLOTL)
    write("outputs/sft/dict.txt", "a 1\n")
    assert listed() == ["launch sft.yaml", "inspect base/a.pt"]


def test_encoded_data_is_listed_though_git_ignores_it():
    write(".gitignore", "data/")
    write("data/vocab.json", '{"a": 0, "b": 1}')
    np.save("data/train.npy", np.array([0, 1, 2]))
    assert listed(status=1) == ["vocab data", "inspect base/a.pt"]
    assert ask("check").only("id-out-of-range")


@pytest.mark.parametrize(
    ("path", "why"),
    [
        ("stage1/last.pt", "first.sh has yet to write"),
        ("downloads/w.pt", "git ignores"),
        ("/no/such/folder/w.pt", "not on this machine"),
    ],
)
def test_a_run_whose_input_is_not_here_yet_is_commented_out(path, why):
    write(".gitignore", "downloads/")
    write("first.sh", "python train.py --load base/a.pt --output-dir stage1")
    write("second.sh", f"python train.py --load {path}")
    assert listed() == ["launch first.sh"]
    assert why in text() and '# script = "second.sh"' in text()


@pytest.mark.skipif(os.name != "posix", reason="needs such file names")
def test_text_from_the_project_stays_text_and_holds_no_secret():
    name = "~'a\" \\ #語😀.sh"
    url = "https://me:hunter2@host.example/a.pt?sig=hunter2"
    write(name, f"python train.py --load base/a.pt --teacher-ckpt {url} --resume {url}")
    write("b.yaml", f'{AXOLOTL}tokenizer_config: "s3://b/x\\n[[diff]]\\r\\e\\x7f\\u2028"')
    assert len(listed()) == 2
    assert set(config()) == {"version", "fail_on", "launch"}
    assert "host.example/a.pt" in text() and "hunter2" not in text() and "\\n[[diff]]" in text()


def test_it_says_what_to_do_next():
    said = invoke("init").stdout.partition("next\n")[2]
    assert said.index("ckptcheck lock") < said.index("ckptcheck.toml ckptcheck.lock") < said.index("CI")


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs the alarm signal")
def test_an_entry_that_does_not_end_is_stopped_and_commented_out(monkeypatch):
    monkeypatch.setattr(budget, "MAX_ENTRY_SECONDS", 0.05)
    monkeypatch.setattr(sys.modules["ckptcheck.commands.init"], "inspect", lambda _path: signal.pause())
    assert ask("init").skips("not tried to the end")
    assert '# checkpoint = "base/a.pt"' in text()


def test_it_names_what_its_limits_left_out(monkeypatch):
    write("train.sh", "python train.py --load base/a.pt")
    monkeypatch.setattr(budget, "MAX_SECONDS", 0)
    monkeypatch.setattr(project, "MAX_FOLDERS", 1)
    reason = ask("init")["reason"]
    assert "the rest of the project" in reason and "train.sh" in reason


def test_a_repositorys_file_monitor_is_not_started():
    subprocess.run(["git", "add", "."], check=True)
    subprocess.run(["git", "config", "core.fsmonitor", "touch ran"], check=True)
    assert listed() == ["inspect base/a.pt"]
    assert not Path("ran").exists()


def test_a_data_set_that_was_not_prepared_is_no_slip_for_one_that_was():
    write(".gitignore", "*.npy")
    write("sets/large/prepare.py")
    write("sets/small/prepare.py")
    np.save("sets/small/train.npy", np.array([0]))
    write("train.sh", "python train.py --load base/a.pt --data sets/large/train.npy")
    write("other.sh", "python train.py --load base/a.pt")
    subprocess.run(["git", "add", "."], check=True)
    assert listed() == ["launch other.sh"]
