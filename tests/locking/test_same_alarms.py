"""A clone with the lock raises the alarms that the real files raise."""

import json
import pickle
import random
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import save_file

from tests.locking.clones import alarms, both, locked
from tests.models import LanguageModel, copy_fixtures, save, words, write, write_dictionary, write_vocabulary

FIXTURE_GATE = """
[[diff]]
checkpoint = "old.pt"
target = "data-bin"
[[diff]]
checkpoint = "old.pt"
target = "old-bin"
[[diff]]
checkpoint = "old.pt"
target = "new-config.yaml"
resume = true
[[vocab]]
paths = ["data-bin"]
checkpoint = "old.pt"
[[vocab]]
paths = ["old-bin"]
[[vocab]]
paths = ["tagger"]
checkpoint = "tagger/model.pt"
[[launch]]
script = "stage2.sh"
[[launch]]
script = "tagger/train.py"
cwd = "tagger"
[[inspect]]
checkpoint = "old.pt"
"""
BINARY = ("*.pt", "*.bin", "*.idx", "*.npy", "*.pkl", "*.safetensors")


def assert_same(change=lambda: None):
    real, cloned = both(change)
    assert alarms(cloned) == alarms(real)
    assert [(one["verdict"], one["complete"]) for one in cloned["entries"]] == [
        (one["verdict"], one["complete"]) for one in real["entries"]
    ], cloned["skipped"]
    return cloned


@pytest.mark.parametrize("ignored", [BINARY, (*BINARY, "old-bin/"), (*BINARY, "*-bin/", "text/")])
def test_the_projects_own_examples(ignored):
    copy_fixtures()
    assert "unanswered" not in locked(FIXTURE_GATE, *ignored)
    cloned = assert_same()
    assert {"vocab-size", "id-out-of-range"} <= set(cloned.rules)
    assert "old.pt" in cloned["entries"][0]["locked"]


def _edit_tokens(tokens, chance):
    kind = chance.choice(["same", "append", "swap", "replace", "shuffle"])
    tokens, at = list(tokens), chance.randrange(1, len(tokens))
    if kind == "append":
        tokens += words(chance.randint(1, 9), 1000)
    elif kind == "swap":
        tokens[0], tokens[at] = tokens[at], tokens[0]
    elif kind == "replace":
        tokens[at] = "other"
    elif kind == "shuffle":
        chance.shuffle(tokens)
    return tokens


@pytest.mark.parametrize("seed", range(8))
def test_random_pull_requests(seed):
    chance = random.Random(seed)
    rows, width = chance.randint(20, 200), chance.choice([4, 8])
    tokens = words(rows)
    weights = {"embed.weight": torch.zeros(rows, width), "embed_positions.weight": torch.zeros(16, width)}
    weights |= {f"layers.{n}.weight": torch.zeros(width, width) for n in range(3)}
    save("run/model.pt", {"model": weights, "args": {"dim": width, "layers": 3}})
    write_vocabulary("run/vocab.json", tokens)
    write_vocabulary("vocab.json", tokens)
    lines = [{"input_ids": chance.choices(range(rows), k=chance.randint(1, 16))} for _ in range(50)]
    write("data/train.jsonl", "\n".join(map(json.dumps, lines)))

    def describe_model(rows, width, layers, positions):
        shapes = {"embed.weight": [rows, width], "embed_positions.weight": [positions, width]}
        shapes |= {f"layers.{n}.weight": [width, width] for n in range(layers)}
        write("model.json", json.dumps({"tensors": shapes}))
        write("config.yaml", f"dim: {width}\nlayers: {layers}\n")

    describe_model(rows, width, 3, 16)
    gate = "".join(
        f'[[diff]]\ncheckpoint = "run/model.pt"\ntarget = "{target}"\n'
        for target in ("model.json", "vocab.json", "config.yaml")
    )
    locked(gate + '[[vocab]]\npaths = ["data"]\ncheckpoint = "model.json"\n', "run/", "data/")
    edited = _edit_tokens(tokens, chance)
    sizes = [chance.choice(pair) for pair in ((rows, rows // 2, rows - 1), (width, 16), (3, 2, 4), (16, 8))]
    assert_same(lambda: (write_vocabulary("vocab.json", edited), describe_model(*sizes)))


def test_a_config_in_git_is_read_anew_beside_locked_shards():
    Path("model").mkdir()
    places = {}
    for number, name in enumerate(("embed_tokens.weight", "lm_head.weight"), 1):
        places[name] = f"model-0000{number}-of-00002.safetensors"
        save_file({name: torch.zeros(30, 8)}, f"model/{places[name]}")
    write("model/model.safetensors.index.json", json.dumps({"weight_map": places}))
    write("model/config.json", '{"hidden_size": 8, "vocab_size": 30}')
    write("train.yaml", "hidden_size: 8\n")
    locked('[[diff]]\ncheckpoint = "model"\ntarget = "train.yaml"\n', "*.safetensors")
    assert assert_same(lambda: write("model/config.json", '{"hidden_size": 16}')).alarms


def test_an_optimizer_is_compared_from_its_outline():
    model = LanguageModel()
    optimizer = torch.optim.Adam(model.parameters())
    sum(parameter.sum() for parameter in model.parameters()).backward()
    optimizer.step()
    save(
        "last.pt",
        {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "args": {"optimizer": "adam"}},
    )
    write("train.yaml", "optimizer: adam\n")
    locked('[[diff]]\ncheckpoint = "last.pt"\ntarget = "train.yaml"\nresume = true\n', "*.pt")
    assert "resume-state" in assert_same(lambda: write("train.yaml", "optimizer: sgd\n")).rules


def test_a_vocabulary_inside_a_checkpoint_keeps_its_order_and_not_its_words():
    tokens = [f"word{letter}" for letter in "abcdefghijklmnopqrst"]
    save("a.pt", {"model": {"embed.weight": torch.zeros(20, 4)}, "vocab": tokens})
    write_vocabulary("vocab.json", tokens)
    assert "wordk" not in locked('[[diff]]\ncheckpoint = "a.pt"\ntarget = "vocab.json"\n', "*.pt")
    assert assert_same(lambda: write_vocabulary("vocab.json", tokens[::-1])).rules == ["vocab-order"]


def test_two_locked_vocabularies_are_compared_with_each_other():
    save("old/model.pt", {"embed.weight": torch.zeros(24, 4)})
    write_dictionary("old/dict.txt", words(20))
    write_dictionary("grown/dict.txt", words(25))
    write_dictionary("turned/dict.txt", words(20)[::-1])
    gate = "".join(
        f'[[diff]]\ncheckpoint = "old/model.pt"\ntarget = "{new}/dict.txt"\n' for new in ("grown", "turned")
    )
    locked(gate, "*/")
    assert assert_same().rules == ["vocab-size", "vocab-order"]


def test_damage_is_locked_too():
    save("good.pt", {"weight": torch.zeros(40, 40)})
    write("cut.pt", Path("good.pt").read_bytes()[:900])
    np.save("ids.npy", np.arange(1000))
    write("train.npy", Path("ids.npy").read_bytes()[:500])
    write("infos.pkl", pickle.dumps({}))
    locked('[[inspect]]\ncheckpoint = "cut.pt"\n[[vocab]]\npaths = ["train.npy"]\n', *BINARY)
    assert assert_same().rules == ["broken-file", "broken-file"]


def test_ids_that_wrapped_round_are_counted():
    np.save("train.npy", np.arange(32_000, 33_000).astype("int16"))
    locked('[[vocab]]\npaths = ["train.npy"]\nfield = {"train.npy" = 33000}\n', *BINARY)
    real, cloned = both()
    assert (
        cloned.only("id-out-of-range")["data"]["count"]
        == real.only("id-out-of-range")["data"]["count"]
        == 232
    )


def test_a_scripts_own_reading_of_a_checkpoint():
    weights = torch.nn.Sequential(torch.nn.Linear(2, 2)).state_dict()
    torch.save(weights, "bare.pt")
    torch.save({"net": weights, "losses": list(range(500))}, "full.pt")
    gate = ""
    for name in ("bare", "full"):
        write(f"{name}.py", f"import torch\nsaved = torch.load('{name}.pt')\nsaved['net'], saved['losses']\n")
        gate += f'[[launch]]\nscript = "{name}.py"\n'
    locked(gate, "*.pt")
    real, cloned = both()
    assert alarms(cloned) == alarms(real)
    assert [finding["rule"] for finding in real.alarms] == ["nothing-loads"]
    assert cloned.skips("whether full.pt has 'losses'")
