"""A pass says what was compared, and an answer with a gap is incomplete."""

import json
import lzma
import os
import shutil
import signal
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

import ckptcheck
from tests.models import write
from tests.support import ROOT, ask, invoke

TOKENS = ["<pad>", "<unk>", *"abcdefgh"]


def vocabulary(path, tokens=TOKENS):
    write(path, json.dumps({token: index for index, token in enumerate(tokens)}))
    return path


def model(path, **saved):
    Path(path).parent.mkdir(exist_ok=True)
    torch.save({"model": {"embed.weight": torch.ones(10, 4), "fc.weight": torch.ones(3, 4)}, **saved}, path)
    return path


def gaps(answer):
    return [skip["code"] for skip in answer["skipped"] if skip["matters"]]


@pytest.fixture
def unknown_order():
    return model("run/m.pt"), vocabulary("data/vocab.json")


def test_a_gap_keeps_the_verdict_and_changes_the_last_line(unknown_order):
    answer = ask("diff", *unknown_order)
    assert (answer.status, answer["verdict"], answer["complete"]) == (0, "pass", False)
    assert gaps(answer) == ["token-order"]
    last = invoke("diff", *unknown_order).stdout.splitlines()[-1]
    assert last == "incomplete: no errors; not checked: token order of data/vocab.json"


def test_a_gap_fails_when_asked_unless_it_is_accepted(unknown_order):
    assert ask("diff", *unknown_order, "--fail-on", "incomplete").status == 1
    accepted = ask("diff", *unknown_order, "--fail-on", "incomplete", "--ignore", "token-order")
    assert (accepted.status, accepted["complete"]) == (0, True)
    assert not ckptcheck.diff(*unknown_order, fail_on="incomplete")
    assert ckptcheck.diff(*unknown_order, fail_on="incomplete", ignore="token-order").complete


@pytest.mark.parametrize(("keys", "status"), [("", 0), ('fail_on = "incomplete"', 1)])
def test_a_gate_entry_fails_on_its_own_gap(unknown_order, keys, status):
    write("ckptcheck.toml", '[[diff]]\ncheckpoint = "{}"\ntarget = "{}"\n'.format(*unknown_order) + keys)
    answer = ask("check")
    assert (answer.status, answer["complete"], answer["entries"][0]["complete"]) == (status, False, False)


def test_every_format_shows_a_gap(unknown_order):
    def printed(name, *more):
        return invoke("diff", *unknown_order, "--format", name, *more).stdout

    assert "::warning title=ckptcheck incomplete (token-order)::" in printed("github")
    assert printed("markdown").startswith("## ckptcheck: incomplete")
    assert json.loads(printed("sarif"))["runs"][0]["properties"]["complete"] is False
    assert 'classname="ckptcheck.incomplete"' in printed("junit")
    assert ElementTree.fromstring(printed("junit", "--fail-on", "incomplete")).get("failures") == "1"


def test_a_healthy_report_is_two_lines_and_verbose_has_the_rest():
    words = ("diff", model("a.pt"), model("b.pt"))
    assert (
        invoke(*words).stdout == "checked: names, shapes and dtypes of 2 tensors in b.pt\npass: no errors\n"
    )
    assert "skipped: NaN and infinity (pass --values)" in invoke(*words, "--verbose").stdout


@pytest.mark.parametrize(("age", "complete"), [(-60, True), (60, False)])
def test_the_file_that_a_checkpoint_names_settles_the_order_only_if_it_is_older(age, complete):
    path = model("run/m.pt", args={"vocab": vocabulary("data/vocab.json")})
    os.utime("data/vocab.json", (0, os.path.getmtime(path) + age))
    answer = ask("diff", path, "data/vocab.json")
    assert answer["complete"] is complete
    assert not any("token order" in line for line in answer["checked"])


def test_two_versions_of_a_vocabulary_are_compared_whatever_their_names():
    ask("vocab", vocabulary("before.json"), vocabulary("after.json", TOKENS[::-1])).only("vocab-order")
    ask("vocab", "before.json", vocabulary("tags.json", ["<pad>", "<unk>", "VERB", "NOUN"])).assert_clean()


@pytest.mark.parametrize("name", ["part-1.jsonl.xz", "extra.tfrecord"])
def test_a_file_that_may_hold_ids_and_is_not_read_is_a_gap(name):
    write("data/train.jsonl", '{"input_ids": [1, 2]}\n')
    write("data/LICENSE", "Anyone may use this data.\n")
    assert ask("vocab", "data", "--field", "input_ids=10")["complete"]
    write(f"data/{name}", lzma.compress(b'{"input_ids": [999]}\n'))
    answer = ask("vocab", "data", "--field", "input_ids=10")
    assert gaps(answer) == ["data"] and answer.skips(name)


@pytest.mark.parametrize(
    "text",
    [
        "Windows 7\nWindows 10\nAndroid 9\n",
        "Class 1\nClass 2\nClass 3\n",
        "Art\nScience and Technology News\nReal Estate and Housing\n",
    ],
)
def test_each_line_of_a_label_list_is_one_label(text):
    write("labels.txt", text)
    torch.save({"classifier.weight": torch.ones(3, 4)}, "m.pt")
    ask("vocab", "labels.txt", "--checkpoint", "m.pt").assert_clean()


def test_special_tokens_that_a_dictionary_overwrites_are_a_warning():
    write("dict.txt", "</s> 0 #fairseq:overwrite\na 1\n")
    assert "encodes it as 4" in ask("vocab", "dict.txt").only("vocab-malformed")["effect"]


def test_odd_but_healthy_entries_raise_no_alarm():
    jagged = torch.nested.nested_tensor([torch.ones(2), torch.ones(3)], layout=torch.jagged)
    weights = {"fc.weight": torch.ones(2, 2), "attn.IGNORE": torch.tensor(-np.inf)}
    torch.save({"model": weights, "exit_signal": signal.SIGTERM, "batch": jagged}, "m.pt")
    ask("inspect", "m.pt", "--values").assert_clean()


def test_float4_is_the_same_in_torch_and_safetensors():
    packed = torch.arange(8, dtype=torch.uint8).view(2, 4).view(torch.float4_e2m1fn_x2)
    torch.save({"w": packed}, "a.pt")
    save_file({"w": packed}, "b.safetensors")
    write("old-spec.yaml", "version: 1\ndtype: F4\ntensors: {w: [2, 8]}\n")
    for target in ("a.pt", "old-spec.yaml"):
        ask("diff", "b.safetensors", target).assert_clean()
    ask("fix", "a.pt", "b.safetensors", "-o", "c.safetensors").assert_clean()
    assert torch.equal(load_file("c.safetensors")["w"].view(torch.uint8), packed.view(torch.uint8))


def _cut(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2 + 1])


def _dangle(path):
    path.unlink()
    path.symlink_to("gone")


BREAKS = {
    "removed": Path.unlink,
    "emptied": lambda path: path.write_bytes(b""),
    "cut": _cut,
    "dangling": _dangle,
}


@pytest.mark.parametrize("how", BREAKS)
@pytest.mark.parametrize(
    ("words", "patterns"),
    [
        ("diff old.pt old-bin --old-vocab kept", ["old.pt", "old-bin/dict.*", "kept/dict.*"]),
        ("vocab old-bin --checkpoint old.pt --old-vocab kept", ["old.pt", "old-bin/[dtv]*", "kept/dict.*"]),
        ("vocab old-bin", ["old-bin/[dtv]*"]),
    ],
)
def test_no_broken_input_of_a_healthy_set_up_gives_a_complete_pass(words, patterns, how):
    shutil.copytree(ROOT / "fixtures", ".", dirs_exist_ok=True)
    shutil.copytree("old-bin", "kept")
    healthy = ask(*words.split())
    assert (healthy.alarms, healthy["complete"]) == ([], True), healthy
    inputs = [path for pattern in patterns for path in sorted(Path().glob(pattern))]
    assert len(inputs) >= 5
    for path in inputs:
        before = path.read_bytes()
        BREAKS[how](path)
        answer = ask(*words.split())
        assert answer.alarms or not answer["complete"], (path, answer)
        path.unlink(missing_ok=True)
        path.write_bytes(before)
