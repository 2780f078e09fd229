import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

from ckptcheck.locking.folding import fold_lines, fold_numbers, unfold_lines, unfold_numbers
from tests.locking.clones import clone, git, locked
from tests.models import hollow, save, write
from tests.shell.files import weights
from tests.support import ask, invoke

DIFF = '[[diff]]\ncheckpoint = "outputs/step-4.safetensors"\ntarget = "model.yaml"\n'


@pytest.fixture(autouse=True)
def _project(_in_empty_folder):
    weights("outputs/step-4.safetensors", "outputs/step-8.safetensors")
    write("model.yaml", "tensors:\n  embed.weight: [4, 2]")


def test_a_clone_says_which_answers_came_from_the_lock_and_is_left_as_it_was():
    locked(DIFF, "outputs/")
    with clone():
        before = sorted(os.listdir())
        answer = ask("check", "--fail-on", "incomplete")
        answer.assert_clean()
        assert answer["entries"][0]["locked"] == ["outputs/step-4.safetensors"]
        assert "1 file from the lock" in invoke("check").stdout
        assert sorted(os.listdir()) == before
    assert "locked" not in ask("check")["entries"][0]


def test_without_a_lock_an_ignored_path_gets_the_advice_to_write_one():
    locked(DIFF.replace("step-4.safetensors", "last"), "outputs/")
    with clone():
        os.remove("ckptcheck.lock")
        (fix,) = ask("check").only("missing-file")["fixes"]
        assert "ckptcheck lock" in fix["title"]


def test_a_slip_gets_the_locked_path_that_was_meant():
    locked(DIFF, "outputs/")
    with clone():
        write("ckptcheck.toml", DIFF.replace("step-4", "stp-4"))
        assert ask("check").only("missing-file")["data"]["suggestion"] == "outputs/step-4.safetensors"


@pytest.mark.parametrize("gate", [DIFF.replace("step-4", "step-8"), f"{DIFF}values = true\n"])
def test_what_the_lock_does_not_describe_is_incomplete(gate):
    locked(DIFF, "outputs/")
    with clone():
        write("ckptcheck.toml", gate)
        answer = ask("check")
        assert (answer.status, answer.alarms, answer["complete"]) == (0, [], False)
        assert answer.skips("ckptcheck lock")


def test_a_file_that_is_there_wins_and_the_lock_is_stale():
    locked(DIFF, "outputs/")
    weights("outputs/step-4.safetensors", rows=5)
    answer = ask("check")
    assert answer.rules[1:] == ["stale-file"]
    assert answer.alarms[1]["fixes"][0]["command"] == "ckptcheck lock"
    assert ask("lock").status == 0
    assert "stale-file" not in ask("check").rules


def test_changed_data_is_stale():
    np.save("outputs/train.npy", np.arange(9))
    locked('[[vocab]]\npaths = ["outputs/train.npy"]\nfield = {"train.npy" = 20}\n', "outputs/")
    ask("check").assert_clean()
    np.save("outputs/train.npy", np.arange(9) + 1)
    ask("check").only("stale-file")


def test_it_is_the_same_from_another_folder_and_without_git(monkeypatch, tmp_path):
    write("ckptcheck.toml", DIFF)
    ask("lock")
    first = Path("ckptcheck.lock").read_text()
    shutil.copytree(".", "../moved")
    monkeypatch.chdir("../moved/outputs")
    ask("lock")
    assert Path("../ckptcheck.lock").read_text() == first
    monkeypatch.chdir("..")
    shutil.rmtree("outputs")
    ask("check").assert_clean()


def test_it_holds_no_secret_absolute_path_or_text(tmp_path):
    settings = {
        "hub_token": "abc-private",
        "wandb_api_key": "def-private",
        "note": "hf_" + "x" * 30,
        "url": "https://me:ghi-private@example.com/a?sig=jkl-private",
        "home": "/home/private/run",
        "data": str(tmp_path / "outputs"),
        "prompt": "a private sentence from the training data",
        "eos_token": "</s>",
        "dim": 2,
    }
    save("outputs/a.pt", {"model": {"embed.weight": torch.zeros(4, 2)}, "args": settings})
    text = locked(f'[[inspect]]\ncheckpoint = "{tmp_path}/outputs/a.pt"\n', "outputs/")
    assert not [word for word in ("private", "hf_x", str(tmp_path.parent)) if word in text]
    kept = json.loads(text)["described"]["outputs/a.pt"]["checkpoint"]["$checkpoint"]["settings"]
    assert kept == {"url": "https://example.com/a", "data": "outputs", "eos_token": "</s>", "dim": 2}


def test_a_path_outside_the_project_is_a_gap_in_a_clone_and_no_alarm(tmp_path):
    outside = tmp_path.parent / "scratch" / "a.safetensors"
    weights(outside)
    assert "scratch" not in locked(f'[[inspect]]\nname = "outside"\ncheckpoint = "{outside}"\n', "outputs/")
    outside.unlink()
    answer = ask("check")
    assert (answer.status, answer.alarms, answer["complete"]) == (0, [], False)


def test_data_behind_a_link_that_git_holds_is_described(tmp_path):
    shutil.move("outputs", tmp_path.parent / "store")
    os.symlink(tmp_path.parent / "store", "outputs")
    locked(DIFF)
    shutil.rmtree(tmp_path.parent / "store")
    with clone():
        assert ask("check")["complete"]


def test_a_pointer_of_git_lfs_counts_as_absent():
    write(".gitattributes", "*.safetensors filter=lfs\n")
    locked(DIFF)
    write("outputs/step-4.safetensors", "version https://git-lfs.example.com/spec/v1\nsize 99\n")
    ask("check").assert_clean()


@pytest.mark.parametrize(
    "entry",
    [
        '[[diff]]\ncheckpoint = "org/tiny"\ntarget = "wide.yaml"',
        '[[diff]]\ncheckpoint = "hf://org/tiny"\ntarget = "wide.yaml"',
    ],
)
def test_a_hub_model_is_locked_with_its_revision(entry, monkeypatch, tmp_path):
    cache = tmp_path.parent / "cache"
    monkeypatch.setenv("HF_HUB_CACHE", str(cache))
    weights(cache / "models--org--tiny/snapshots/abc123/model.safetensors")
    write(cache / "models--org--tiny/refs/main", "abc123")
    write("wide.yaml", "tensors:\n  embed.weight: [4, 3]")
    assert json.loads(locked(entry, "outputs/"))["models"] == {"org/tiny@main": "abc123"}
    shutil.rmtree(cache)
    assert ask("check").only("shape-mismatch")["path"] == "hf://org/tiny@abc123"


def test_seventy_billion_parameters_and_their_optimizer_fit_in_a_review():
    sides = {"q": (8192, 8192), "k": (1024, 8192), "v": (1024, 8192), "o": (8192, 8192), "norm": (8192,)}
    sides |= {"gate": (28672, 8192), "up": (28672, 8192), "down": (8192, 28672)}
    model = {f"layers.{n}.{name}.weight": hollow(*shape) for n in range(80) for name, shape in sides.items()}
    state = {n: {"exp_avg": tensor, "exp_avg_sq": tensor[:]} for n, tensor in enumerate(model.values())}
    save(
        "outputs/big.pt",
        {"model": model, "optimizer": {"state": state, "param_groups": [{"params": list(state)}]}},
    )
    assert len(locked('[[inspect]]\ncheckpoint = "outputs/big.pt"\n', "outputs/")) < 5000


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda text: text[:200], "is damaged"),
        (lambda text: f"<<<<<<< HEAD\n{text}", "is damaged"),
        (lambda _: "[]", "no version"),
        (lambda text: text.replace('"version": 1', '"version": 2'), "upgrade ckptcheck"),
        (lambda text: text.replace("4x2", "4xb"), "description of outputs/step-4.safetensors"),
        (lambda text: text.replace('"outputs/step-8', '"/outputs/step-8'), "not a path in the project"),
        (lambda text: text.replace('"outputs/step-8', '"a/../../b'), "not a path in the project"),
    ],
)
def test_a_damaged_or_newer_lock_is_refused(edit, cause):
    write("ckptcheck.lock", edit(locked(DIFF, "outputs/")))
    git("commit", "-am", "Edit")
    with clone():
        answer = ask("check")
    assert answer.status == 2
    assert "ckptcheck.lock" in answer["reason"]
    assert cause in answer["reason"]


def test_a_lock_with_windows_line_endings_is_the_same():
    write("ckptcheck.lock", "\ufeff" + locked(DIFF, "outputs/").replace("\n", "\r\n"))
    shutil.rmtree("outputs")
    ask("check").assert_clean()


@pytest.mark.parametrize("numbers", [[], [3], [0, 1, 2, 9, 10, 20, 30, 7, 7, 7, -100], [5, 4, 3]])
def test_folded_numbers_keep_their_order(numbers):
    assert unfold_numbers(fold_numbers(numbers)) == numbers


def test_folded_names_keep_their_order():
    names = [
        "0.a",
        *(f"l.{n}.e.{e}.{part}" for n in (0, 1, 10, 2) for e in range(3) for part in "wb"),
        "l.01.x",
        "z",
    ]
    assert unfold_lines(fold_lines(names)) == names
    assert len(fold_lines(names)) == 4


def test_a_pass_that_needs_the_values_stands_until_something_changes():
    locked(f"{DIFF}values = true\n", "outputs/")
    with clone():
        assert ask("check")["complete"]
        write("model.yaml", "tensors:\n  embed.weight: [4, 2]\ndtype: float16")
        assert not ask("check")["complete"]
