"""A fix that passes has not spoiled the model, and a fix that is offered works."""

import argparse
import json
import pickle
import shlex
import shutil

import numpy as np
import pytest
import torch
import transformers
from torch import nn
from torch.nn.utils import prune

from tests.models import write
from tests.support import ROOT, ask


def saved(path, model):
    torch.save(model.state_dict(), path)
    return path


def commands(finding):
    return [shlex.split(fix["command"])[1:] for fix in finding["fixes"] if fix["command"]]


def layers(**options):
    return nn.Sequential(nn.Linear(4, 6, **options), nn.Tanh(), nn.Linear(6, 2))


@pytest.mark.parametrize("allow", [(), ("--allow", "0.weight_mask")])
def test_a_part_of_a_weight_never_takes_the_place_of_the_weight(allow):
    pruned = layers()
    prune.l1_unstructured(pruned[0], "weight", 0.5)
    paths = saved("pruned.pt", pruned), saved("plain.pt", layers())

    assert not any(map(commands, ask("diff", *paths, *allow).alarms))
    answer = ask("fix", *paths, *allow, "-o", "out.pt")
    assert (answer.status, answer["output"]) == (1, None)
    assert any("computes a weight from 0.weight_orig" in alarm["message"] for alarm in answer.alarms)


def test_a_kept_layer_loses_a_learned_tensor_only_when_that_is_allowed():
    paths = saved("old.pt", layers()), saved("new.pt", layers(bias=False))
    refusal = ask("fix", *paths, "-o", "out.pt").only("unexpected-keys")
    assert refusal["keys"] == ["0.bias"]

    (words,) = commands(ask("diff", *paths).only("unexpected-keys"))
    assert words[3:5] == ["--allow", "0.bias"]
    assert "0.bias" not in torch.load(ask(*words)["output"])


def test_a_grown_table_of_token_types_loads_from_its_own_config(monkeypatch):
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8}
    transformers.BertModel(
        transformers.BertConfig(vocab_size=20, type_vocab_size=1, **sizes)
    ).save_pretrained("m")
    np.save("token_type_ids.npy", np.array([[0, 0, 1, 1]]))
    (words,) = commands(ask("vocab", "token_type_ids.npy", "--checkpoint", "m").only("id-out-of-range"))

    with monkeypatch.context() as patch:
        patch.setattr("ckptcheck.fixes.saved_settings.Updater.update", lambda *_: [])
        stale = ask(*words)
    assert (stale.status, stale["output"]) == (1, None)
    assert transformers.BertModel.from_pretrained(ask(*words)["output"]).config.type_vocab_size == 2


def test_the_offer_for_a_captioning_run_is_a_folder_to_start_from():
    model = nn.ModuleDict({"embed": nn.Embedding(5, 2), "logit": nn.Linear(2, 5)})
    optimizer = torch.optim.Adam(model.parameters())
    model.logit(model.embed(torch.tensor([1]))).sum().backward()
    optimizer.step()
    old, new = ({str(n): word for n, word in enumerate(text, 1)} for text in ("abcd", "dcbaxy"))
    write(
        "log_a/infos_a.pkl", pickle.dumps({"iter": 3, "vocab": old, "opt": argparse.Namespace(vocab_size=4)})
    )
    saved("log_a/model.pth", model)
    torch.save(optimizer.state_dict(), "log_a/optimizer.pth")
    write("talk.json", json.dumps({"ix_to_word": new}))
    training = (
        "launch",
        "--",
        "python",
        "train.py",
        "--id",
        "a",
        "--input_json",
        "talk.json",
        "--start_from",
    )

    (words,) = commands(ask(*training, "log_a").only("vocab-size"))
    ask(*training, ask(*words)["output"]).assert_clean()


def test_the_offer_for_appended_language_tokens_carries_the_task():
    shutil.copytree(ROOT / "fixtures", ".", dirs_exist_ok=True)
    task = ("--task", "translation_from_pretrained_bart", "--langs", "de,en")
    training = ("launch", "--", "fairseq-train", "old-bin", *task, "--finetune-from-model")

    words = commands(ask(*training, "old.pt").alarms[0])[0]
    assert tuple(words[-4:]) == task
    assert "vocab-size" not in ask(*training, ask(*words)["output"]).rules


def test_one_id_past_the_end_is_met_by_growing_the_table():
    shutil.copytree(ROOT / "fixtures", ".", dirs_exist_ok=True)
    first, *others = ask("vocab", "tagger", "--checkpoint", "tagger/model.pt").only("id-out-of-range")[
        "fixes"
    ]
    assert first["title"].startswith("Grow") and not any("vocabulary" in fix["title"] for fix in others)
    assert ask(*shlex.split(first["command"])[1:]).status == 0
