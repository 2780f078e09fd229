"""Many restores in one run: each has a model class of its own, by which its findings are told apart."""

import os
import sys
from pathlib import Path

import pytest
import torch

from tests.dryrun.running import dry_run, line_of, run_script, write_script

SCRIPT = """
def new(name, words=9, layers=2, classes=2):
    parts = {
        "embed": nn.Embedding(words, 4),
        "layers": nn.Sequential(*(nn.Linear(4, 4) for _ in range(layers)), nn.BatchNorm1d(4)),
        "head": nn.Linear(4, classes),
    }
    return type(name, (nn.ModuleDict,), {})(parts).cuda()

def saved(name, keep=lambda key: True, prefix=""):
    state = {prefix + key: value for key, value in new("Old").state_dict().items() if keep(key)}
    torch.save({"state_dict": state, "epoch": 3}, name + ".pt")
    return torch.load(name + ".pt")["state_dict"]

new("Whole").load_state_dict(saved("whole"))
new("Wrapped").load_state_dict(saved("wrapped", prefix="module."), strict=False)
new("Headless").load_state_dict(saved("headless", lambda key: "head" not in key), strict=False)
new("Holed").load_state_dict(saved("holed", lambda key: "layers.1" not in key), strict=False)
new("Bare").load_state_dict(saved("bare", lambda key: "layers" in key), strict=False)
new("Excused").load_state_dict(saved("excused", lambda key: "layers.0" not in key), strict=False)

filtered = new("Filtered")
state = filtered.state_dict()
state.update({key: value for key, value in saved("filtered", prefix="net.").items() if key in state})
filtered.load_state_dict(state)

reshaped = new("Reshaped", classes=5)
state = reshaped.state_dict()
state.update({key: value for key, value in saved("reshaped").items() if value.shape == state[key].shape})
reshaped.load_state_dict(state)

sharded = new("Sharded")
sharded.load_state_dict(saved("shard1", lambda key: "layers" in key), strict=False)
sharded.load_state_dict(saved("shard2", lambda key: "layers" not in key), strict=False)

retried, state = new("Retried"), saved("retried", prefix="module.")
try:
    retried.load_state_dict(state)
except RuntimeError:
    retried.load_state_dict({key[7:]: value for key, value in state.items()})

step()
try:
    new("Swallowed", words=12).load_state_dict(saved("swallowed"))
except RuntimeError:
    print("starting afresh")
new("Deeper", layers=0).load_state_dict(saved("deeper"))
"""


@pytest.fixture(scope="module")
def answer(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("restores"))
        return run_script(SCRIPT, options=("--allow", "layers.0.*"))


def about(answer, name):
    findings = [finding for finding in answer["findings"] if f"from {name}.pt" in finding["evidence"]]
    return [(finding["severity"], finding["rule"]) for finding in findings]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("whole", []),
        ("wrapped", [("error", "renamed-keys")]),
        ("filtered", [("error", "renamed-keys")]),
        ("headless", [("note", "missing-keys")]),
        ("reshaped", [("note", "missing-keys")]),
        ("holed", [("error", "missing-keys")]),
        ("bare", [("warning", "missing-keys")]),
        ("excused", [("note", "missing-keys")]),
        ("shard1", []),
        ("shard2", []),
        ("retried", []),
        ("swallowed", [("error", "vocab-size")]),
    ],
)
def test_what_a_restore_left_out_is_explained_by_cause(answer, name, expected):
    assert about(answer, name) == expected


def test_a_refused_restore_is_not_also_a_crash(answer):
    assert ("error", "unexpected-keys") in about(answer, "deeper")
    assert "run-failed" not in answer.rules


def test_the_share_that_each_restore_filled_is_stated(answer):
    checked = "\n".join(answer["checked"])
    assert "whole.pt filled 12 of 12 tensors of Whole, 100%" in checked
    assert "wrapped.pt filled 0 of 12 tensors of Wrapped, 0%" in checked
    assert "filtered.pt filled 0 of 12 tensors" in checked


PRETRAINED = """
import safetensors.torch, transformers
sizes = dict(vocab_size=9, hidden_size=4, num_hidden_layers=3, num_attention_heads=1, intermediate_size=4)
edits = {
    "whole": lambda key: key,
    "compiled": lambda key: "_orig_mod." + key,
    "holed": lambda key: "layer.1." not in key and key,
}
for name, edit in edits.items():
    transformers.BertForMaskedLM(transformers.BertConfig(**sizes)).save_pretrained(name)
    file = f"{name}/model.safetensors"
    state = {edit(key): one.clone() for key, one in safetensors.torch.load_file(file).items() if edit(key)}
    safetensors.torch.save_file(state, file, {"format": "pt"})
    transformers.AutoModelForSequenceClassification.from_pretrained(name)
_, outcome = transformers.AutoModel.from_pretrained("whole", output_loading_info=True)
step()
"""


def test_from_pretrained_may_start_a_head_afresh_but_not_the_model():
    answer = run_script(PRETRAINED)
    alarms = [(finding["evidence"][1], finding["severity"], finding["rule"]) for finding in answer.alarms]
    assert alarms == [("from compiled", "error", "renamed-keys"), ("from holed", "warning", "missing-keys")]
    assert "whole filled 53 of 57 tensors" in answer["checked"][0]


ADAPTER = """
import peft, transformers
sizes = dict(vocab_size=9, hidden_size=4, num_hidden_layers=1, num_attention_heads=1, intermediate_size=4)
transformers.BertForSequenceClassification(transformers.BertConfig(**sizes)).save_pretrained("base")
for task in (None, "SEQ_CLS"):
    base = transformers.AutoModelForSequenceClassification.from_pretrained("base")
    tuned = peft.get_peft_model(base, peft.LoraConfig(task_type=task))
    tuned.save_pretrained(f"adapter-{task}")
    tuned.load_adapter(f"adapter-{task}", "default")
step()
"""


def test_an_adapter_is_not_said_to_leave_its_pretrained_base_random():
    answer = run_script(ADAPTER)
    assert sum("adapter_model.safetensors filled" in line for line in answer["checked"]) == 2
    assert answer["findings"] == []


LOOKUPS = """
from pathlib import Path
for path in sys.argv[2::2]:
    Path(path).exists()
os.makedirs("out", exist_ok=True)
os.path.isfile("out/latest.pt")
torch.save({}, "own.pt")
while True:
    step()
"""


def test_an_absent_file_is_an_error_only_where_the_run_was_meant_to_restore_it():
    os.mkdir("stage1")
    torch.save({}, "stage1/best.pt")
    flags = {
        "--pretrained": "stage1/bset.pt",
        "--resume": "out/last.pt",
        "--load": "own.pt",
        "--checkpoint": "later.pt",
        "--save": "final.pt",
        "--name": "experiment",
        "--download": "mnist",
    }
    answer = run_script(LOOKUPS, *(word for pair in flags.items() for word in pair))
    graded = {finding["data"]["missing"]: finding["severity"] for finding in answer["findings"]}
    assert graded == {
        "stage1/bset.pt": "error",
        "later.pt": "warning",
        "out/last.pt": "note",
        "out/latest.pt": "note",
    }
    assert answer.alarms[0]["data"]["suggestion"] == "stage1/best.pt"
    assert line_of(answer.alarms[0]) == "Path(path).exists()"


def test_pathlib_is_watched_on_an_old_python_too(fairseq_python):
    write_script(LOOKUPS)
    dry_run(fairseq_python, "train.py", "--init-from", "absent.pt").only("missing-file")


def test_a_crash_for_want_of_a_checkpoint_is_one_missing_file():
    Path("weights.bin").touch()
    write_script('torch.load("weigths.bin")')
    assert dry_run(sys.executable, "train.py").only("missing-file")["data"]["suggestion"] == "weights.bin"
